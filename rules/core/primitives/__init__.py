"""From a user's call to a kernel or an adapter."""
