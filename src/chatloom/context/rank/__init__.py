"""Collect what could go into a prompt, and give each piece its chance of being needed."""
