"""Boxes, images, the model card and errors: what every other part shares."""
