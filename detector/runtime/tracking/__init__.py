"""Ids that follow objects from frame to frame."""

from detector.runtime.tracking.tracker import Tracker

__all__ = ["Tracker"]
