"""The optimisers, and the learning rate over a run."""
