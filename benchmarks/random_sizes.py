"""Workloads of the usual families at sizes drawn from a seed, so that nothing is tuned to one table.

A name such as `classifier:33,71,71,5:100:float64` has the family, its sizes, the batch and the dtype.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import random
import re
from collections.abc import Callable

import workloads
from workloads import Workload

Range = tuple[int, int]

FAMILIES: dict[str, tuple[Callable[..., Workload], list[Range]]] = {
    "classifier": (workloads.classifier, [(4, 1500), (8, 1500), (8, 1500), (2, 100)]),
    "convnet": (workloads.convnet, [(6, 48), (1, 4), (3, 48), (3, 64), (2, 100)]),
    "transformer": (workloads.transformer, [(5, 500), (3, 128), (1, 6), (3, 48), (1, 3)]),
    "residual": (workloads.residual, [(2, 200), (8, 400), (1, 12), (2, 100)]),
    "poisson": (workloads.poisson, [(1, 3), (8, 200), (8, 200), (8, 200)]),
    "regressor": (workloads.regressor, [(1, 8), (8, 300), (8, 300)]),
    "curve": (workloads.curve, [(3, 60)]),
}
BATCH = (1, 10_000)
BUDGET = 1e9
"""The most multiply-adds in a forward pass, with narrow products counted as wider, since they cost as much."""


def parse(name: str) -> Workload:
    match = re.fullmatch(rf"({'|'.join(FAMILIES)}):([1-9]\d*(?:,[1-9]\d*)*):([1-9]\d*):(float32|float64)", name)
    if not match:
        example = "classifier:33,71,71,5:100:float64"
        raise ValueError(f"expected a name like {example}, starting with one of {', '.join(FAMILIES)}, but got {name}")
    (family, ranges), sizes = FAMILIES[match[1]], [int(x) for x in match[2].split(",")]
    if len(sizes) != len(ranges):
        raise ValueError(f"{match[1]} takes {len(ranges)} sizes, but {name} has {len(sizes)}")
    return dataclasses.replace(family(int(match[3]), *sizes), dtype=match[4])


def log_uniform(generator: random.Random, low: int, high: int) -> int:
    return int(math.exp(generator.uniform(math.log(low), math.log(high + 1))))


def draw(seed: int, count: int) -> list[str]:
    """The families take turns. Sizes over the budget are drawn again, but the batch is kept."""
    generator, names = random.Random(seed), list[str]()
    for family, (_, ranges) in itertools.islice(itertools.cycle(FAMILIES.items()), max(count, 0)):
        batch, dtype = log_uniform(generator, *BATCH), "float64" if generator.random() < 1 / 3 else "float32"
        while True:
            name = f"{family}:{','.join(str(log_uniform(generator, *x)) for x in ranges)}:{batch}:{dtype}"
            if sum(rows * (inputs + 32) * (outputs + 32) for rows, inputs, outputs in parse(name).products()) < BUDGET:
                break
        names.append(name)
    return names
