"""One reader per format.

Each has `recognise`, which finds one of its files; `read`; and `KEYS`, the label keys that it takes beside those
that every format does.
"""
