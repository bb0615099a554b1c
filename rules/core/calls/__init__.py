"""`Call`, which is all that an adapter sees of a function, and transposing between the modes."""
