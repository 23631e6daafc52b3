"""Metrics, their intervals, and box accuracy."""
