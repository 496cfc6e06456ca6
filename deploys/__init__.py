"""pyinfra deploy files. Each is executed once per host, and reads as a list of roles."""
