"""What is inside a label file: its text, its values, and the boxes that a reader makes of them."""
