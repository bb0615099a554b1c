"""Products, contractions and diagonals."""
