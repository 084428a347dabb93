"""Choose the pieces that fit an allowance."""
