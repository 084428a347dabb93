"""Reading past conversations and runs, for the API, the command line and the inspector."""
