"""HTTP plumbing that every route shares: routing, access, request bodies, errors and streaming."""
