"""A policy behind a server."""
