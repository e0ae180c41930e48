"""The part of SimplerEnv's adapter that runs in the Python in which SimplerEnv is installed."""
