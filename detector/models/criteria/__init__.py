"""Losses, each with its matcher. Every shape is fixed and nothing waits for the device, so a GPU can replay them."""
