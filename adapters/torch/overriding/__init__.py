"""`override`: our derivatives for unmodified torch code."""
