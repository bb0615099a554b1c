"""Both modes from one formula."""
