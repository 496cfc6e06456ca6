"""Pure functions from manifest, pins and snapshot to steps. No pyinfra, and no host."""
