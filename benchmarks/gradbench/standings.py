"""The results on GradBench, as Markdown tables."""

from __future__ import annotations

import itertools
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from contestants import Cost

sys.path.append(str(Path(__file__).resolve().parents[1]))  # the other benchmarks' way to print
from report import about, markdown, number

OURS = "tapegrad"
PEERS = {"manual": "manual", "codipack": "CoDiPack", "jax": "JAX", "pytorch": "PyTorch"}
AUTOMATIC = [name for name in PEERS if name != "manual"]  # that one's derivatives are written by hand
MIB = 2**20


class Row(NamedTuple):
    module: str
    case: str
    results: dict[str, Cost | str]  # by tool; a string says why there is no cost

    @property
    def costs(self) -> dict[str, Cost]:
        return {name: x for name, x in self.results.items() if isinstance(x, Cost)}

    def gain(self, peers: list[str]) -> float:
        """How many times faster we are than the best of these, or 0 if none has a time."""
        return min((x.seconds for name, x in self.costs.items() if name in peers), default=0) / self.costs[OURS].seconds


def _times(gain: float) -> str:
    return f"{gain:.{2 if gain > 0.01 else 4}f}x" if gain else ""


def _cells(row: Row) -> list[str]:
    results = [row.results.get(name, "") for name in (OURS, *PEERS)]
    peaks = [row.costs.get(name, Cost(0, 0, 0)).peak_bytes / MIB for name in (OURS, "manual", "codipack")]
    return [
        f"{row.module} {row.case}",
        *(x if isinstance(x, str) else number(x.seconds * 1e3) for x in results),
        _times(row.gain(AUTOMATIC)),
        _times(row.gain(list(PEERS))),
        f"{row.costs[OURS].first_call:.2f}",
        *(number(x) if x else "" for x in peaks),
    ]


def _gains(rows: list[Row], peers: list[str]) -> list[float]:
    return [gain for row in rows if (gain := row.gain(peers))]


def _summary(module: str, rows: list[Row]) -> list[str]:
    cells = [module, str(len(rows))]
    for gains in (_gains(rows, AUTOMATIC), _gains(rows, list(PEERS))):
        cells += [_times(statistics.geometric_mean(gains)), _times(min(gains))] if gains else ["", ""]
    return [*cells, f"{max(row.costs[OURS].first_call for row in rows):.2f}"]


def tables(rows: list[Row]) -> Iterator[str]:
    yield about()
    if rows:
        gains = ["over the best AD tool", "over the best of all"]
        header = ["case", OURS, *PEERS.values(), *gains, "first call, s", "MiB: tapegrad", "manual", "CoDiPack"]
        yield markdown("Derivatives on one core, ms", header, map(_cells, rows))
        groups = [(module, list(group)) for module, group in itertools.groupby(rows, lambda row: row.module)]
        header = ["eval", "cases", gains[0], "at worst", gains[1], "at worst", "longest first call, s"]
        yield markdown("Geometric means", header, itertools.starmap(_summary, [*groups, ("all", rows)]))
