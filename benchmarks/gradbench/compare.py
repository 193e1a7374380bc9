"""Runs GradBench's evals against tapegrad, and prints its times beside those of GradBench's other tools.

The evals need pydantic and dataclasses-json. The C++ tools need make, a compiler, and json.hpp (nlohmann's) and
codi.hpp (CoDiPack's) in folders that CPATH names. Everything runs on one core of a Linux machine.
The exit status is 1 if tapegrad failed, or if an eval rejected one of its results.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from contestants import PYTHON_SOURCES, Cost, Message, Program, Server, ToolError, TooSlow, Workshop
from standings import OURS, PEERS, Row, tables

HERE = Path(__file__).resolve().parent
EVALS = ["hello", "ba", "det", "gmm", "ht", "kmeans", "llsq", "lse", "lstm", "ode", "particle", "saddle"]
PRIMALS = {"objective", "primal", "cost", "square", "double"}  # these are checked, but not timed
TOLERANCE = 1e-4  # GradBench's own


def agree(ours: Any, theirs: Any) -> bool:
    """GradBench's test of two outputs, on whole arrays, since its own takes a minute over the largest."""
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    x, y = np.array(ours, float), np.array(theirs, float)
    return x.shape == y.shape and bool(np.all(abs(x - y) <= TOLERANCE * np.maximum(1, abs(x) + abs(y))))


class Peer:
    """One of GradBench's tools on one eval. Once it has run out of time, it is spared the larger sizes that follow."""

    def __init__(self, name: str, module: str, workshop: Workshop, options: argparse.Namespace) -> None:
        script = workshop.checkout / PYTHON_SOURCES / "tools" / name / "run.py"
        command = [HERE / "patient_jax.py", script] if name == "jax" else [script]
        self.tool = Server(workshop, *command) if script.exists() else Program(workshop, name)
        self.file = workshop.folder / f"{name}-{module}.json"
        self.saved = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.reuses, self.timeout, self.is_too_slow = name in options.reuse, options.timeout, False

    def _measure(self, message: Message, expected: Any) -> Cost | str:
        with contextlib.suppress(TooSlow):
            if not self.is_too_slow:
                output, cost = self.tool.evaluate(message, self.timeout)
                return cost if agree(expected, output) else "differs"
        self.is_too_slow = True
        return f"timeout ({self.timeout:g} s)"

    def result(self, case: str, message: Message, expected: Any) -> Cost | str:
        """The cost, or a word on why there is none."""
        if not (self.reuses and case in self.saved):
            try:
                self.saved[case] = self._measure(message, expected)
            except ToolError as error:
                print(f"{self.file.stem} failed on {case}: {error}", file=sys.stderr)
                return "failed"
            self.file.write_text(json.dumps(self.saved))
        return self.saved[case] if isinstance(self.saved[case], str) else Cost(*self.saved[case])


class Session:
    """Stands between one eval and the tools, as GradBench's own command would. Our tool's output is the answer."""

    def __init__(self, module: str, workshop: Workshop, options: argparse.Namespace) -> None:
        self.module, self.workshop, self.options = module, workshop, options
        self.ours = Server(workshop, HERE / "tool.py")
        self.peers = {x: Peer(x, module, workshop, options) for x in options.peers if workshop.offers(x, module)}
        self.rows: list[Row] = []
        self.faults: list[str] = []
        self.case, self.accepted = "", 0

    def _evaluate(self, message: Message) -> Any:
        is_timed = message["function"] not in PRIMALS
        if isinstance(message["input"], dict):
            runs = (self.options.runs + 1, self.options.seconds) if is_timed else (1, 0)
            message["input"]["min_runs"], message["input"]["min_seconds"] = runs
        try:
            output, cost = self.ours.evaluate(message)
        finally:
            self.ours.close()  # the next message gets a fresh process, for the first call and the peak memory
        if is_timed:
            theirs = {name: peer.result(self.case, message, output) for name, peer in self.peers.items()}
            self.rows.append(Row(self.module, self.case, {OURS: cost, **theirs}))
        return output

    def _answer(self, message: Message) -> Message:
        """An eval validates only what succeeded, so to skip that, it is told of a failure."""
        if message["kind"] == "analysis" and message["valid"]:
            self.accepted += 1
        elif message["kind"] == "analysis":
            self.faults.append(f"{self.module} rejected {self.case}: {message.get('error')}")
        if message["kind"] != "evaluate":
            return {"success": True}
        self.case = f"{message['function']} {message.get('description', '')}".strip()
        if self.options.no_validation and message["function"] in PRIMALS:
            return {"success": False}
        print(self.module, self.case, file=sys.stderr)
        try:
            output = self._evaluate(message)
        except ToolError as error:
            self.faults.append(f"tapegrad failed on {self.module}, {self.case}: {error}")
            return {"success": False}
        return {"success": False} if self.options.no_validation else {"success": True, "output": output}

    def run(self, arguments: list[str]) -> None:
        if not self.options.no_validation and self.workshop.offers("manual", self.module):
            self.workshop.build("manual", self.module)  # the eval validates against it
        script = self.workshop.checkout / PYTHON_SOURCES / "evals" / self.module / "run.py"
        with self.workshop.start(script, *arguments) as process, contextlib.ExitStack() as stack:
            assert process.stdout
            for peer in self.peers.values():
                stack.callback(peer.tool.close)
            for message in map(json.loads, process.stdout):
                print(json.dumps({"id": message["id"], **self._answer(message)}), file=process.stdin, flush=True)
        if process.returncode:
            self.faults.append(f"the eval {self.module} ended with status {process.returncode}")


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tapegrad-gradbench")
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="the folder of GradBench")
    add("evals", nargs="*", type=shlex.split, metavar="eval", help="as in lse, or with its options, 'det -l 5 6'")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="all by default")
    add("--reuse", nargs="+", choices=PEERS, default=[], help="peers whose last results stand, where there are any")
    add("--no-validation", action="store_true", help="only time; the peers are still compared with us")
    add("--runs", type=int, default=3, help="the fewest timed runs of each tool (default 3)")
    add("--seconds", type=float, default=0.1, help="the least time that they take together (default 0.1)")
    add("--timeout", type=float, default=20, help="the seconds that a peer has for all its runs (default 20)")
    add("--cache", type=Path, default=cache, help=f"where the peers' builds and results are kept (default {cache})")
    options = parser.parse_intermixed_args()
    options.evals = options.evals or [[name] for name in EVALS if not (options.no_validation and name == "hello")]
    if not (options.checkout / PYTHON_SOURCES / "evals").is_dir():
        parser.error(f"{options.checkout} is not a checkout of GradBench: it has no {PYTHON_SOURCES / 'evals'}")
    if unknown := [shlex.join(words) for words in options.evals if not words or words[0] not in EVALS]:
        parser.error(f"unknown eval {', '.join(unknown)}; choose from {', '.join(EVALS)}")
    if options.runs < 1 or options.seconds < 0 or options.timeout <= 0:
        parser.error("--runs and --timeout must be above 0, and --seconds must not be below")
    return options


def notes(sessions: list[Session], options: argparse.Namespace) -> Iterator[str]:
    yield from (fault for session in sessions for fault in session.faults)
    accepted = sum(session.accepted for session in sessions)
    yield (
        "The evals' validation was left out."
        if options.no_validation
        else f"The evals accepted {accepted} of our results."
    )
    if options.reuse:
        yield f"The figures of {', '.join(PEERS[name] for name in options.reuse)} may be from an earlier run."


def main() -> int:
    options = parse_arguments()
    workshop, sessions = Workshop(options.checkout, options.cache), []
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # every process that starts from here inherits it
    for module, *arguments in options.evals:
        sessions.append(session := Session(module, workshop, options))
        try:
            session.run(arguments)
        except ToolError as error:
            session.faults.append(f"{module} cannot validate without the tool `manual`, and {error}")
    print(*tables([row for session in sessions for row in session.rows]), *notes(sessions, options), sep="\n\n")
    return any(session.faults for session in sessions)


if __name__ == "__main__":
    sys.exit(main())
