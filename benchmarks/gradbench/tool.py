"""tapegrad as a tool of GradBench. It reads one JSON message a line, and answers each with one line."""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from evals import Call

import tapegrad as tg

PIECE = 50_000  # numbers that are turned into text at a time


def functions_of(module: str) -> dict[str, Any]:
    return importlib.import_module(f"evals.{module}").FUNCTIONS


def evaluate(call: Call, min_runs: int, min_seconds: float) -> dict[str, Any]:
    """The first call compiles, so it has a timing of its own name. Each later one computes everything anew."""
    compiled = tg.jit(call.function)

    def once() -> tuple[int, Any]:
        start = time.perf_counter_ns()
        result = compiled(*call.arguments)
        return time.perf_counter_ns() - start, result

    timings, total, result = [{"name": "first call", "nanoseconds": once()[0]}], 0, None
    while len(timings) <= max(min_runs, 1) or total < min_seconds * 1e9:
        del result  # so that two large results are never held at once
        nanoseconds, result = once()
        timings.append({"name": "evaluate", "nanoseconds": nanoseconds})
        total += nanoseconds
    return {"output": call.present(result), "timings": timings}


def prepare(message: dict[str, Any]) -> tuple[Call, int, float]:
    """It takes the input out of the message, since lists of numbers take far more memory than arrays."""
    given = message.pop("input")
    runs = given if isinstance(given, dict) else {}
    call = functions_of(message["module"])[message["function"]](given)
    return call, runs.get("min_runs", 1), runs.get("min_seconds", 0)


def respond(message: dict[str, Any]) -> dict[str, Any]:
    try:
        match message["kind"]:
            case "start":
                return {"tool": "tapegrad", "config": {"threads": tg.backends.get_num_threads()}}
            case "define":
                functions_of(message["module"])
                return {"success": True}
            case "evaluate":
                return {"success": True, **evaluate(*prepare(message))}
        return {}
    except Exception:
        return {"success": False, "error": traceback.format_exc()}


def as_json(value: Any) -> Iterator[str]:
    """In pieces, so that a large array is never all in memory as text."""
    if isinstance(value, dict):
        yield "{"
        for i, (key, item) in enumerate(value.items()):
            yield f"{', ' if i else ''}{json.dumps(key)}: "
            yield from as_json(item)
        yield "}"
    elif isinstance(value, np.ndarray) and value.size > PIECE:
        for i, rows in enumerate(np.array_split(value, min(len(value), value.size // PIECE))):
            yield (", " if i else "[") + json.dumps(rows.tolist())[1:-1]
        yield "]"
    else:
        yield json.dumps(value, default=lambda x: x.tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multithreaded", action="store_true", help="use every core, and not just one")
    if not parser.parse_args().multithreaded:
        tg.backends.set_num_threads(1)
    for message in map(json.loads, sys.stdin):
        sys.stdout.writelines(as_json({"id": message["id"], **respond(message)}))
        print(flush=True)


if __name__ == "__main__":
    main()
