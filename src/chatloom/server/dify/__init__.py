"""Dify's wire formats: the replies and events that its clients expect, and imports from its API."""
