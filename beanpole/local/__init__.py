"""The tier on this machine: an embedded AWS emulator, and local processes for instances."""
