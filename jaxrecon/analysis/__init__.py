"""The calls that users make: labelled data to arrays, through the core, to a labelled result."""
