"""Word processors' documents and presentations, and the drawings and equations that they share."""
