"""What a run trains and validates on: cached images, augmentation, batches and the DataModule."""
