"""Work out what a query asks, and of which subjects."""
