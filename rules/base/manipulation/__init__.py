"""Indexing, reshaping, joining and padding, which move entries without changing them."""
