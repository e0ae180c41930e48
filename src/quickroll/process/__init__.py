"""What quickroll needs of the machine: processes, other Pythons, files, cores, memory, GPUs and renderers."""
