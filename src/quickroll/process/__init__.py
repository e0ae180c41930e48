"""Child processes and other Pythons, and this machine's cores, memory and renderers."""
