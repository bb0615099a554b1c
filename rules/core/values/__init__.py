"""Tangents, containers and tangent spaces."""
