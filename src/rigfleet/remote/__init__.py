"""Talking to a host: the SSH connection, the helper and the probe."""
