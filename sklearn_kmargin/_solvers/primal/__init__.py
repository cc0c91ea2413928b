"""Any convex cost, by Newton's method."""
