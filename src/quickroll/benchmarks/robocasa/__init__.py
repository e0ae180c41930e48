"""RoboCasa v0.2."""
