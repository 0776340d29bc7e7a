"""All that imports TensorFlow. It runs in a process of its own, without torch."""
