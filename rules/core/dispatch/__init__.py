"""Each function's table of kernels and rules, and `rrule` and `frule`, which choose from it."""
