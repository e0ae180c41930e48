"""Commands that score many candidates: studies, sweeps and races."""
