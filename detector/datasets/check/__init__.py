"""`detector check`: what a dataset holds, all that is wrong with it, and what its labels look like."""

from detector.datasets.check.run import DatasetReport, check_dataset

__all__ = ["DatasetReport", "check_dataset"]
