"""From a measured spectrum to its peak table and background."""
