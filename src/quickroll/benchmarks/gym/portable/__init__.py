"""The Gymnasium adapter, in whichever Python has the environment."""
