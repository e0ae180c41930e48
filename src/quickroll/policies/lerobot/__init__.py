"""LeRobot policies. Importing any module here imports PyTorch."""
