"""ONNX Runtime, with all its optimisations, on PyTorch's export of an inference job."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import tempfile
import warnings
from pathlib import Path
from typing import Any

import model_jobs
import numpy as np
import onnxruntime
from models import Calls

from engines import CORES


def _export(job: model_jobs.Job, sizes: dict[str, int], path: Path) -> list[dict[str, np.ndarray]]:
    """Writes the file, and returns the inputs of each call. A cache becomes more inputs, and as many outputs."""
    import torch

    predict, batches = model_jobs.calls_of(job, sizes, on_pytorch=True)
    (model, *example), flatten = batches[0], torch.utils._pytree.tree_flatten

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            arguments = torch.utils._pytree.tree_unflatten(inputs, flatten(example)[1])
            cache = [x for each in arguments if isinstance(each, list) for x in each]
            return predict(self.model, *arguments), *cache

    calls = [{f"x{i}": np.array(np.asarray(x)) for i, x in enumerate(flatten(rest)[0])} for _, *rest in batches]
    cache = [name for name, x in zip(calls[0], flatten(example)[0]) if not any(x is given for given in example)]
    warnings.simplefilter("ignore")
    torch.onnx.export(
        Whole().eval(),
        tuple(map(torch.tensor, calls[0].values())),
        path,
        input_names=list(calls[0]),
        output_names=["result", *(f"new_{name}" for name in cache)],
        dynamo=False,
    )
    return [calls[0], *({name: x for name, x in call.items() if name not in cache} for call in calls[1:])]


def calls_of(job: model_jobs.Job, sizes: dict[str, int]) -> Calls:
    """PyTorch runs in another process, so that its memory does not count."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ProcessPoolExecutor(1, spawn) as other:
        calls = other.submit(_export, job, sizes, Path(folder, "model.onnx")).result()
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    cache = {x.name.removeprefix("new_"): calls[0].pop(x.name.removeprefix("new_")) for x in session.get_outputs()[1:]}

    def step(inputs: dict[str, np.ndarray]) -> Any:
        result, *new = session.run(None, inputs | cache)
        cache.update(zip(cache, new))
        return result

    return step, [(inputs,) for inputs in calls]
