"""Releases, priors, sensitivity look-up and likelihoods, in pure JAX."""
