"""SimplerEnv: the Bridge tasks, and the Google robot's visual matching and variant aggregation."""
