"""Linear systems and inverses."""
