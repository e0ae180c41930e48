"""Intervals, tests, rankings and stop rules. Nothing here reads a file or knows a benchmark."""
