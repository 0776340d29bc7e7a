"""The report of an evaluation, or of a finished run."""
