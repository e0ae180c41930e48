"""Autotune measures the machine and the workload, then chooses how to run."""
