"""Times tapegrad beside JAX, PyTorch and micrograd, and prints Markdown tables. Run nothing else meanwhile.

The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import sys

import report
from engines import EAGER, JAX, JIT, MICROGRAD, ON_GPU, TORCH, TORCH_COMPILE, Engine
from measure import compare, import_seconds
from small_ops import PROGRAMS
from worker import TRAINING
from workloads import WORKLOADS

NAMES = {"cpu": [*WORKLOADS, *PROGRAMS, "import"], "cuda": [*TRAINING]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = "; ".join(f"on {device}, any of {', '.join(names)}" for device, names in NAMES.items())
    parser.add_argument("names", nargs="*", metavar="workload", help=f"{choices}; all by default")
    parser.add_argument("--device", choices=NAMES, default="cpu", help="where every engine runs (default cpu)")
    parser.add_argument("--json", action="store_true", help="print every measurement as JSON instead")
    parser.add_argument("--torch-compile", action="store_true", help="also time torch.compile, which takes minutes")
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each engine gets (default 7)")
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a turn (default 0.1)")
    options = parser.parse_args()
    known = NAMES[options.device]
    options.names = options.names or known
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    if options.torch_compile and options.device != "cpu":
        parser.error("--torch-compile is for the CPU only")
    from tapegrad import backends  # not at the top, which the peers' processes run too

    try:
        backends.use(options.device)
    except backends.BackendError as error:
        parser.error(str(error))
    return options


def engines_for(name: str, torch_compile: bool) -> list[Engine]:
    if name in PROGRAMS:
        one_thread = TORCH._replace(variants=TORCH.variants[:1])  # ops this small never use more
        return [EAGER, one_thread] if PROGRAMS[name].needs_arrays else [EAGER, MICROGRAD, one_thread]
    # torch.compile cannot differentiate twice.
    compiled = [TORCH_COMPILE] if torch_compile and WORKLOADS[name].loss != "laplacian" else []
    return [JIT, EAGER, JAX, TORCH, *compiled]


def main() -> int:
    options = parse_arguments()
    results: report.Results = {}
    imports: dict[str, float] = {}
    notes: list[str] = []
    for name in dict.fromkeys(options.names):
        print(f"timing {name}", file=sys.stderr)
        if name == "import":
            imports = import_seconds(["tapegrad", "numpy"], options.rounds)
            continue
        engines = []
        for engine in ON_GPU if options.device == "cuda" else engines_for(name, options.torch_compile):
            if missing := [package for package in engine.packages if not importlib.util.find_spec(package)]:
                notes.append(f"{engine.name} was skipped: it needs `pip install {' '.join(missing)}`.")
            else:
                engines.append(engine)
        results[name] = compare(name, engines, options.rounds, options.seconds)
        notes += [f"{x.engine} does not count on {name}: {x.failure}." for x in results[name] if x.failure]
    notes = list(dict.fromkeys(notes))
    machine = report.machine(options.device)

    if options.json:
        trials = {name: [dataclasses.asdict(x) for x in each] for name, each in results.items()}
        print(json.dumps({"machine": machine, "trials": trials, "import": imports, "notes": notes}, indent=1))
    else:
        parts = ["; ".join(f"{key} {value}" for key, value in machine.items()) + ".", *notes]
        if options.device == "cuda":
            parts += report.gpu_tables(results)
        elif training := {name: x for name, x in results.items() if name in WORKLOADS}:
            parts += report.training_tables(training)
        if small := {name: x for name, x in results.items() if name in PROGRAMS}:
            parts.append(report.small_ops_table(small))
        if imports:
            parts.append(report.import_table(imports))
        print(*parts, sep="\n\n")
    return any(x.failure and x.engine in (JIT.name, EAGER.name) for each in results.values() for x in each)


if __name__ == "__main__":
    sys.exit(main())
