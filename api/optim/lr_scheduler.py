"""Learning-rate schedules, with PyTorch's names and formulas."""

from tapegrad.nn.optim.plateau import ReduceLROnPlateau
from tapegrad.nn.optim.rate_formulas import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    StepLR,
)
from tapegrad.nn.optim.scheduler import LRScheduler
from tapegrad.nn.optim.sequential_lr import SequentialLR

__all__ = [
    "ConstantLR", "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip
