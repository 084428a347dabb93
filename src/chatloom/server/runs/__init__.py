"""Starting a run for a request, finding its conversation, and following it."""
