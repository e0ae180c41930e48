"""ManiSkill 3."""
