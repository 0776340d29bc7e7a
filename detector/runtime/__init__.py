"""From an image to boxes, on any back end. Nothing here imports torch."""
