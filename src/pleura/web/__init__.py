"""The viewer and its HTTP API."""
