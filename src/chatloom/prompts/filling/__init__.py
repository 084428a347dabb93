"""Turns a prompt and the values of one run into messages."""
