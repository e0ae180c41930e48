"""Flags from a command line, a config file or Python, decoded into checked settings."""
