"""Decides what a request holds: all that Dify would send, a cached prefix extended, or a cut to fit."""
