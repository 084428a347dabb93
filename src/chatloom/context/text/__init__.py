"""Clean a text, split it into units, and fold it for matching."""
