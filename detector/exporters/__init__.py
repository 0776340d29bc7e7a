"""ONNX and TFLite files from a checkpoint. Nothing is imported here, as TensorFlow runs without torch."""
