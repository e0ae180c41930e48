"""The code that is sent to a guest. It is valid Python 3.8, and imports only the standard library and NumPy.

quickroll's own Python runs the same code for a policy or an environment that is not a guest.
"""
