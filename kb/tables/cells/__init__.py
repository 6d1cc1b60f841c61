"""Reading single cells and columns of cells: words, numbers and dates."""
