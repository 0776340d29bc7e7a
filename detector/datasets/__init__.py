"""Labelled images, read from the files that labelling tools export."""
