"""Collect what could go into a prompt, and give each piece its probability of being needed."""
