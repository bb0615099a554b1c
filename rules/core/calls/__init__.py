"""`Call`, which is all that an adapter sees."""
