"""One package for each family of learning methods."""
