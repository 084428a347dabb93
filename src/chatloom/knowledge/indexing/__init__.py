"""From a file to searchable chunks: reading, chunking, terms and embeddings."""
