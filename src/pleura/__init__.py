"""Pleura: disease classifiers for chest images that show where they looked."""

__version__ = "0.1.0"
