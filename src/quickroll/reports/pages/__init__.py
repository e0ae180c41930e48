"""The HTML pages. Each is one file that needs no network."""
