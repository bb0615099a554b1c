"""Checking a rule against finite differences, in one line of a test."""

from rules.testing.checker import check_frule, check_rrule, check_rule

__all__ = ["check_frule", "check_rrule", "check_rule"]
