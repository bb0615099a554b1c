"""Moving entries about."""
