"""The chat that customers use. Its routes serve its page alone, and may change with any release."""
