"""Shorthands that give both modes from one formula, and tools for writing such formulas."""
