"""`check model=`: the labels with which a model firmly disagrees, ranked and shown."""

from detector.evaluation.mistakes.ranking import Suspect
from detector.evaluation.mistakes.report import PAGE, TABLE
from detector.evaluation.mistakes.run import find_mistakes

__all__ = ["PAGE", "TABLE", "Suspect", "find_mistakes"]
