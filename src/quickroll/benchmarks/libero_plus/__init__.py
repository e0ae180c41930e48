"""LIBERO-plus, on plain LIBERO's simulator."""
