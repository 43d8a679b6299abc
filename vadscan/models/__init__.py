"""Image and text encoders and object detectors: loading, ONNX conversion and caching."""
