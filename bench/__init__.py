"""Speed measurements. `python -m bench --help` lists them."""
