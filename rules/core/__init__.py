"""Dispatch, primitives, tangents and the chores done around every rule."""
