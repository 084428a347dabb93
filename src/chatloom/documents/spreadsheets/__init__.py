"""Workbooks and CSV files, with each cell as it is shown."""
