"""Running a policy or a simulator in another Python, where nothing is installed but NumPy and its own needs."""
