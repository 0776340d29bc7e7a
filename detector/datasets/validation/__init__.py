"""Keeping the images that a model trained on out of its validation."""
