"""The PyMC model and the two samplers that draw from it."""
