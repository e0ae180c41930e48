"""A policy that is a Python function or object."""
