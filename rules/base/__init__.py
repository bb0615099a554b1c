"""Elementwise functions, reductions, shapes and indexing."""

from rules.base.exponentials import exp, log
from rules.base.powers import pow, sqrt
from rules.base.trigonometric import cos, sin

__all__ = ["cos", "exp", "log", "pow", "sin", "sqrt"]
