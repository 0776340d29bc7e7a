"""ONNX Runtime, started without its telemetry, which is on by default."""

import os

__all__ = ["onnxruntime"]

_SWITCH = "ORT_DISABLE_TELEMETRY"  # it is read once, on import

_was_set = _SWITCH in os.environ
os.environ.setdefault(_SWITCH, "1")
try:
    import onnxruntime
finally:
    if not _was_set:
        del os.environ[_SWITCH]
