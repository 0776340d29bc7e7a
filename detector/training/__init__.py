"""Training with Lightning: data, augmentation, the recipe, checkpoints and the report."""
