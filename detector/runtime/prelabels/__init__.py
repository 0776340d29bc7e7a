"""`predict labels=`: a model's detections as datasets, for people to correct."""

from detector.runtime.prelabels.writing import PreLabels

__all__ = ["PreLabels"]
