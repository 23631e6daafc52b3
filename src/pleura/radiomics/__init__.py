"""Filters, lesion features and their selection."""
