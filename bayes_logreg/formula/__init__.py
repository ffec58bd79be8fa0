"""Parse a formula, and turn columns into its design matrix."""
