"""The PyMC model and the samplers that draw from it."""
