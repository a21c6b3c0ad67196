"""From peaks to nuclides and their activities, in NumPy."""
