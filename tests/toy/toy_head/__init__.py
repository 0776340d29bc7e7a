"""A head, a backbone and a neck from another package, offered through entry points."""
