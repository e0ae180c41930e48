"""Scheduling, the episode loop, workers and their supervision."""
