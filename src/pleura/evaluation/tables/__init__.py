"""Scores that another tool wrote, measured as a model's are."""
