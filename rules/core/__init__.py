"""Dispatch, primitives, tangents, and the checks and projections that surround every rule."""
