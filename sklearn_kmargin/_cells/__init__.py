"""Cutting space into cells, and fitting a clone in each."""
