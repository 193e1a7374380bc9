"""The step of a Wasserstein GAN's critic. Its gradient penalty differentiates two strided convolutions twice."""

from __future__ import annotations

import tapegrad as torch
from models import BATCHES, Calls, uniform, with_weights
from tapegrad import Tensor, nn


def step(critic: nn.Module, optimizer: torch.optim.Optimizer, real: Tensor, fake: Tensor, share: Tensor) -> float:
    between = (share * real + (1 - share) * fake).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty = ((slopes.flatten(1).norm(2, dim=1) - 1) ** 2).mean()
    loss = critic(fake).mean() - critic(real).mean() + 10 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def training(batch: int, side: int, width: int) -> Calls:
    critic = nn.Sequential(
        nn.Conv2d(1, width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(width, 2 * width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(2 * width * (side // 4) ** 2, 1),
    )
    optimizer = torch.optim.Adam(with_weights(critic).parameters(), lr=1e-4, betas=(0.5, 0.9))
    real, fake = uniform("images", 2, BATCHES, batch, 1, side, side)
    shares = abs(uniform("shares", BATCHES, batch, 1, 1, 1))
    return step, [(critic, optimizer, *map(torch.tensor, data)) for data in zip(real, fake, shares)]
