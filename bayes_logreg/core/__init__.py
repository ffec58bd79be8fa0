"""The mathematics, on arrays only: likelihood, priors, optimisation and separation."""
