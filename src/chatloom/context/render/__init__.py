"""Turn the chosen pieces into text."""
