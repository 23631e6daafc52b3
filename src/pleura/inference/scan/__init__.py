"""The steps from a CT scan to its nodules: lungs, candidates, and the views that the network scores."""
