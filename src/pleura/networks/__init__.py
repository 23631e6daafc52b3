"""Torch modules, one file a paper."""
