"""The part of CALVIN that runs in the Python that has its simulator."""
