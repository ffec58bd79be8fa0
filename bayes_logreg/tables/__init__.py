"""A user's table and formula in, a numeric design out."""
