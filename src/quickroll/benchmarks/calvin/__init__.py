"""CALVIN: 1,000 chains of five subtasks in one scene."""
