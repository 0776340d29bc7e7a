"""int8 on the traced graph: choosing ranges, and simulating the arithmetic of the file that will be written."""
