"""A table, a formula and stated priors in; a `Problem` and a `Schema` out."""
