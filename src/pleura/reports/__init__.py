"""Results as tables, pictures and HTML pages."""
