"""The SLURM backend."""
