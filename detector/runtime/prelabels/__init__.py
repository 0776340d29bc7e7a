"""`predict labels=`: a model's detections as datasets, for people to correct."""

from detector.runtime.prelabels.numbering import Numbering
from detector.runtime.prelabels.writing import LabelRequest, PreLabels

__all__ = ["LabelRequest", "Numbering", "PreLabels"]
