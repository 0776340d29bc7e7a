"""From a network's outputs to one box for each object: reading, merging, tiles and test-time views."""
