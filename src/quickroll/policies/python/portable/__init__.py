"""The code that calls a user's policy, in whichever Python has it."""
