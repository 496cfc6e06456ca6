"""Throwaway hosts on this machine: systemd-nspawn containers on a private bridge."""
