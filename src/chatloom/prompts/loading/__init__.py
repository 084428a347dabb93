"""A prompt as it is known when an app loads: its messages, the origin of each variable, and advice."""
