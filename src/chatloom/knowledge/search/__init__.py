"""Finding passages: by keyword, by vector, or from a remote service."""
