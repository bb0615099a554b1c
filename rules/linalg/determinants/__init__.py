"""Determinants, at any rank."""
