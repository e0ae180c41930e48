"""Where engines run: here, in local shards, on Ray or on SLURM."""
