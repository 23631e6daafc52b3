"""Labelled data: one manifest for every layout, its decoded cache, splits and checks."""
