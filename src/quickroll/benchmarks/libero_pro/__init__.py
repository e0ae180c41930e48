"""LIBERO-PRO, on plain LIBERO's simulator."""
