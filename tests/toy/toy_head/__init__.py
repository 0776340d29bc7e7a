"""A third head, offered through entry points: one box for each cell, found at its centre."""
