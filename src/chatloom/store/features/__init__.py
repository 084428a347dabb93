"""The rows of features beside a turn, such as files, keys, feedback and hand-offs. A module for each."""
