"""Named combinations of preprocessing, network and schedule."""
