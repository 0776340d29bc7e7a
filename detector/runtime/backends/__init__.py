"""What runs a network: the protocol, ONNX Runtime and LiteRT."""
