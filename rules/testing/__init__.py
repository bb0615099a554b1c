"""Checking a rule against finite differences, in one line of a test."""

from rules.testing.checker import check_frule, check_rrule, check_rule

__all__ = ["check_frule", "check_rrule", "check_rule"]

for _f in check_frule, check_rrule, check_rule:
    _f.__module__ = __name__  # Pickles name the public package.
