"""Facts about this machine, and its processes, memory and renderers."""
