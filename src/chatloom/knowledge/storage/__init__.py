"""The rows of knowledge bases: bases, documents, segments, metadata and tags."""
