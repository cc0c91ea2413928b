"""Costs whose dual is a quadratic with bounds, solved a few coefficients at a time."""
