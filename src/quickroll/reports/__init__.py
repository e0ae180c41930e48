"""What people and programs read of a run: tables, pages and `eval_info.json`."""
