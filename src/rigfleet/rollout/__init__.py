"""One run over a fleet: planning each host, staging, and the gate that orders the switches."""
