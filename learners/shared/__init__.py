"""Small parts that several learning methods use."""
