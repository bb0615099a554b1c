"""The table of adapters, and `RuleConfig`, by which a rule calls back into AD."""
