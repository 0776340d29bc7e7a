"""How a dataset lies on disk: which files it has, and which labels belong to which image."""
