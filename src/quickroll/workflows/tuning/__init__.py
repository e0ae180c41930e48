"""Autotune: measure the machine and the workload, then choose how to run."""
