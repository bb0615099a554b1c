"""Fast paths for large batches of matrices up to 4×4, where LAPACK's overhead dominates."""
