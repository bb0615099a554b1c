"""The table of adapters, and calling back into AD."""
