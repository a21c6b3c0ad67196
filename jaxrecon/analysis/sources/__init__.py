"""From stations' samples and their fields to the posterior of a source."""
