"""The public types, and the interfaces and records through which the other packages speak."""
