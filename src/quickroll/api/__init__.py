"""The Python interface, which `quickroll` exports."""
