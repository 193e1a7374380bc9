"""Learning-rate schedules, with PyTorch's names and formulas."""

from tapegrad.nn.optim.cycles import CyclicLR, OneCycleLR
from tapegrad.nn.optim.plateau import ReduceLROnPlateau
from tapegrad.nn.optim.rate_formulas import (
    ConstantLR,
    CosineAnnealingLR,
    CosineAnnealingWarmRestarts,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from tapegrad.nn.optim.scheduler import LRScheduler
from tapegrad.nn.optim.sequential_lr import ChainedScheduler, SequentialLR

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

_LRScheduler = LRScheduler  # the name that older PyTorch programs subclass
