"""One reader per format. Each has `recognise`, which finds one of its files, and `read`."""
