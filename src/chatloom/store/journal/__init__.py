"""Writing turns: claims, leases, traces, evidence and variables, and deleting them again."""
