"""Runs our tool and GradBench's own, with no Docker. Each takes a message, and gives its output and what it cost."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

PYTHON_SOURCES = Path("python/gradbench/gradbench")
BUILT = ("cpp", "tools/manual", "tools/codipack")

Message = dict[str, Any]


class ToolError(Exception):
    """A tool gave no result. The text says why."""


class TooSlow(ToolError):
    pass


class Cost(NamedTuple):
    seconds: float
    first_call: float
    peak_bytes: int


def cost_of(timings: list[dict[str, Any]], peak_bytes: int) -> Cost:
    """Every tool's first run is its warm-up. hello's functions may have no other."""
    first, *later = (x["nanoseconds"] / 1e9 for x in timings if x["name"] in ("first call", "evaluate"))
    return Cost(statistics.median(later or [first]), first, peak_bytes)


def peak_bytes(process: subprocess.Popen[str]) -> int:
    """Linux's record for a living process. The one that `wait` gives would include the memory of its parent."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


class Workshop:
    """A folder in the cache, where the C++ tools are copied and built, so that the checkout is left alone."""

    def __init__(self, checkout: Path, cache: Path) -> None:
        self.checkout = checkout.resolve()
        sources = sorted(x for top in BUILT for x in (self.checkout / top).rglob("*") if x.is_file())
        digest = hashlib.sha256(b"".join([os.fsencode(self.checkout), *map(Path.read_bytes, sources)]))
        self.folder = cache.resolve() / digest.hexdigest()[:16]
        if not (self.folder / "evals").exists():
            for top in BUILT:
                shutil.copytree(self.checkout / top, self.folder / top, dirs_exist_ok=True)
            (self.folder / "evals").symlink_to(self.checkout / "evals")

    def offers(self, tool: str, module: str) -> bool:
        """A further word on an eval's line means that the tool is known to fail there."""
        return module in (self.checkout / "tools" / tool / "evals.txt").read_text().splitlines()

    def build(self, tool: str, module: str) -> Path:
        command = ["make", "-C", f"tools/{tool}", f"bin/{module}"]
        made = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if made.returncode:
            reason = next((line for line in made.stderr.splitlines() if "error" in line), made.stderr.strip())
            raise ToolError(f"it does not build: {reason}")
        return self.folder / "tools" / tool / "bin" / module

    def start(self, *arguments: str | Path) -> subprocess.Popen[str]:
        """tapegrad gets a path at which it can keep no code, so that every first call compiles."""
        path = [str(self.checkout / PYTHON_SOURCES.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        settings = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(path), "TAPEGRAD_CACHE_DIR": os.devnull}
        return subprocess.Popen(
            [sys.executable, "-B", *arguments],
            cwd=self.folder,
            env={**os.environ, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )


class Server:
    """A tool in Python, which speaks the protocol. Its process starts when it is needed, and lasts until `close`."""

    def __init__(self, workshop: Workshop, *command: Path) -> None:
        self.workshop, self.command = workshop, command
        self.process: subprocess.Popen[str] | None = None

    def _ask(self, message: Message, timeout: float | None = None) -> Message:
        assert self.process and self.process.stdin and self.process.stdout
        watchdog, start = threading.Timer(timeout or threading.TIMEOUT_MAX, self.process.kill), time.monotonic()
        watchdog.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(message), file=self.process.stdin, flush=True)
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line.endswith("\n"):
            self.close()
            raise TooSlow if timeout and time.monotonic() - start >= timeout else ToolError("its process ended")
        if not (response := json.loads(line)).get("success", True):
            raise ToolError(response["error"].strip().splitlines()[-1])
        return response

    def evaluate(self, message: Message, timeout: float | None = None) -> tuple[Any, Cost]:
        if not self.process:
            self.process = self.workshop.start(*self.command)
            self._ask({"id": 0, "kind": "start", "eval": message["module"]})
            self._ask({"id": 1, "kind": "define", "module": message["module"]})
        response = self._ask(message, timeout)
        return response["output"], cost_of(response["timings"], peak_bytes(self.process))

    def close(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            process.communicate()


class Program:
    """A tool in C++, which runs once for each message."""

    def __init__(self, workshop: Workshop, name: str) -> None:
        self.workshop, self.name = workshop, name

    def evaluate(self, message: Message, timeout: float) -> tuple[Any, Cost]:
        binary = self.workshop.build(self.name, message["module"])
        with tempfile.NamedTemporaryFile("w") as given, tempfile.TemporaryFile("w+") as printed:
            print(json.dumps(message["input"]), file=given, flush=True)
            deadline, peak = time.monotonic() + timeout, 0
            with subprocess.Popen([binary, given.name, message["function"]], stdout=printed, text=True) as process:
                while process.poll() is None:
                    if time.monotonic() > deadline:
                        process.kill()
                        raise TooSlow
                    time.sleep(0.01)
                    peak = max(peak, peak_bytes(process))
            if process.returncode:
                raise ToolError(f"its process ended with status {process.returncode}")
            printed.seek(0)
            output, *timings = map(json.loads, printed)
        return output, cost_of(timings, peak)

    def close(self) -> None:
        """Nothing outlasts a message."""
