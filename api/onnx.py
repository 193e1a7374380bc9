"""Export to ONNX, the file format in which other programs can run a model."""

from tapegrad.nn.exporting import TrainingMode, export

__all__ = ["TrainingMode", "export"]
