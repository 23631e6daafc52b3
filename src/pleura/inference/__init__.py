"""Model files and prediction, without PyTorch."""
