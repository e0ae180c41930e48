"""LeRobot's config classes, built from plain data."""
