"""`budget = "auto"`: lay a conversation out so that each request only adds to the last.

`validity` says which evidence is still valid, `needs` which of it a turn may need, `planner` where each
piece goes, and `arrangement` turns that plan into fenced text. `compact` sizes the prompt that is sent
in its place when there is no cache to use.
"""
