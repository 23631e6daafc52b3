"""The training loop, and what turns its weights into a model file."""
