"""Says whether the rows that rules decide are still like those that they were made for."""
