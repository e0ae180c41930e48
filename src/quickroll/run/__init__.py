"""From settings to stored episodes: the session, its plans, its backends and the writer."""
