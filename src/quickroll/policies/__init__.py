"""What chooses the actions: a checkpoint, a scripted expert or a server."""
