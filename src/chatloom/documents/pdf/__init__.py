"""PDF files, and the layout of words on a page, which scans share."""
