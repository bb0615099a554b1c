"""Large batches of matrices up to 4×4, on which LAPACK spends most of its time getting started."""
