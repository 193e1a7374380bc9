"""ResNet-18, whose `width` is 64: a training step, and inference."""

from __future__ import annotations

import itertools

import tapegrad as torch
from models import BATCHES, Calls, integers, uniform, with_weights
from tapegrad import Tensor, nn
from tapegrad.nn import functional as F

CLASSES = 1000


def normed_convolution(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = (
            normed_convolution(inputs, outputs, 3, stride),
            normed_convolution(outputs, outputs, 3),
        )
        self.skip = nn.Identity() if stride == 1 else normed_convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.skip(x))


def resnet(width: int) -> nn.Module:
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    stem = [normed_convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], CLASSES)]
    return with_weights(nn.Sequential(*stem, *itertools.starmap(Block, itertools.pairwise(widths)), *head))


def training(batch: int, side: int, width: int) -> Calls:
    def step(model: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor, y: Tensor) -> float:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    model = resnet(width)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    data = zip(uniform("images", BATCHES, batch, 3, side, side), integers("labels", CLASSES, BATCHES, batch))
    return step, [(model, optimizer, torch.tensor(x), torch.tensor(y)) for x, y in data]


def inference(batch: int, side: int, width: int) -> Calls:
    def predict(model: nn.Module, x: Tensor) -> Tensor:
        with torch.no_grad():
            return model(x)

    model = resnet(width).eval()
    return predict, [(model, torch.tensor(x)) for x in uniform("images", BATCHES, batch, 3, side, side)]
