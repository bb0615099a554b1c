"""Each function's methods, and `rrule` and `frule`."""
