"""Whole jobs, from paths to written results: what the Python API and the commands share."""
