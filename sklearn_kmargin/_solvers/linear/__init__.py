"""The system (K + diag(ridge)) a + b = r, and plain squared error, which is no more than that."""
