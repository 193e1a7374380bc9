"""Runs GradBench's JAX tool, whose path is the one argument, so that its times compare with the others'.

As it stands, that tool stops the clock before JAX has finished, and it solves the ODE in float32.
"""

import runpy
import sys
from pathlib import Path
from typing import Any

import jax
from gradbench import wrap


def waiting_runs(original: Any = wrap.multiple_runs, **settings: Any) -> Any:
    """GradBench's decorator that times a function, around one that waits for its result."""
    return lambda function: original(**settings)(lambda given: jax.block_until_ready(function(given)))


if __name__ == "__main__":
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", True)
    wrap.multiple_runs = waiting_runs
    script = sys.argv.pop()
    sys.path[0] = str(Path(script).parent)
    runpy.run_path(script, run_name="__main__")
