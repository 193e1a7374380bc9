"""`fit`: checks what the user passed, and puts a run together."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.grad_modes import enable_grad
from tapegrad.autograd.recording.short_errors import with_short_errors
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn import files
from tapegrad.nn.checks import check_count
from tapegrad.nn.data.checked_arrays import is_arrays, is_dataset
from tapegrad.nn.data.datasets import Dataset
from tapegrad.nn.module import Module
from tapegrad.nn.optim.algorithms import Adam
from tapegrad.nn.optim.lbfgs import LBFGS
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.plateau import ReduceLROnPlateau
from tapegrad.nn.optim.scheduler import LRScheduler
from tapegrad.nn.parallel.data_parallel import Average, synchronize
from tapegrad.nn.parallel.shared_norm import sharing_statistics
from tapegrad.nn.training.batch_steps import Steps
from tapegrad.nn.training.compiling import Compiling
from tapegrad.nn.training.epochs import Loop, Phase
from tapegrad.nn.training.frozen import Frozen
from tapegrad.nn.training.history import History
from tapegrad.nn.training.metrics import Metric, named_metrics
from tapegrad.nn.training.position import Position
from tapegrad.nn.training.progress import note
from tapegrad.nn.training.resuming import Checkpoint
from tapegrad.nn.training.sources import Batching, Sources
from tapegrad.nn.training.state import State
from tapegrad.nn.training.stopping import Alarm, Limits
from tapegrad.nn.training.totals import Totals

Callback = Callable[[History], object]
Data = tuple[ArrayLike, ...] | Iterable[Sequence[ArrayLike]] | list[Any]
"""`(x, y)`, or an iterable of such batches."""


@with_short_errors
def fit(
    model: Module,
    data: Data,
    *,
    loss: Metric,
    optimizer: Optimizer | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    drop_last: bool = False,
    steps_per_epoch: int | None = None,
    validation: Data | None = None,
    metrics: str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric] = (),
    penalty: float | Callable[[Any], ArrayLike] | None = None,
    clip_grad_norm: float | None = None,
    schedule: LRScheduler | None = None,
    schedule_every: str = "epoch",
    patience: int | None = None,
    max_time: float | None = None,
    min_grad_norm: float | None = None,
    tolerance: float | None = None,
    tolerance_epochs: int = 1,
    callbacks: Callback | Iterable[Callback] = (),
    checkpoint: files.Path | None = None,
    checkpoint_every: int = 1,
    progress: bool | None = None,
    jit: bool = True,
    parallel: bool = False,
) -> History:
    """Trains a model, leaves it in eval mode, and returns the history of the run.

    `data` and `validation` are `(x, y)`, as arrays, lists, frames or tensors with one row for each
    example, or else an iterable of such batches. Without `batch_size`, each step takes all the rows.
    `drop_last` leaves out a last, smaller batch, and `steps_per_epoch` cuts an iterable into epochs of
    that many batches. The default optimizer is Adam. Submodules that you have put in eval mode stay so.

    `loss` and each of the `metrics` ("accuracy", "mae" or a function) take a batch's predictions and
    targets, and give a mean. `penalty` is added to the loss: a function of the model, or a factor
    for the sum of the weight matrices' squares. `schedule_every` is "epoch" or "step".

    It stops after `epochs`; after `max_time` seconds; when the gradient norm is below `min_grad_norm`;
    when the loss (on the validation data, if any) has been below `tolerance` for `tolerance_epochs`,
    or has not improved for `patience` epochs; or when a callback, given the history after each epoch,
    returns True. With `patience`, the model ends with its best epoch's weights. A loss or gradient
    that is not finite raises `NonFiniteError` before it can reach the weights. Ctrl-C lets the step
    finish, saves, and raises `KeyboardInterrupt`. Both exceptions have the `.history`.

    The run is saved to `checkpoint` however it ends, and goes on from there if that file exists. With
    `parallel`, it is spread over the processes of `mpiexec`.

    >>> x = np.linspace(-1, 1, 20).reshape(-1, 1)
    >>> model = nn.Linear(1, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.5)
    >>> history = nn.fit(model, (x, 3 * x), loss=nn.MSELoss(), optimizer=optimizer, epochs=100, tolerance=1e-8)
    >>> history.stopped, round(model.weight.item(), 2)
    ('tolerance', 3.0)
    """
    if current_trace() is not None:
        raise TraceError("nn.fit compiles its own steps; call it outside the jitted function")
    _require(isinstance(model, Module), f"the model is a {type(model).__name__}; pass an nn.Module, then the data")
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    limits = Limits(epochs, patience, min_grad_norm, tolerance, tolerance_epochs)
    _check_parts(loss, optimizer, schedule, schedule_every)
    counts = {"batch_size": batch_size, "steps_per_epoch": steps_per_epoch, "checkpoint_every": checkpoint_every}
    for name, count in (counts | {"patience": patience, "tolerance_epochs": tolerance_epochs}).items():
        check_count("fit", name, count)
    check_count("fit", "epochs", epochs, least=0)
    amounts = {"max_time": max_time, "clip_grad_norm": clip_grad_norm, "min_grad_norm": min_grad_norm}
    for name, amount in (amounts | {"penalty": None if callable(penalty) else penalty}).items():
        _require(amount is None or amount >= 0, f"{name} must be 0 or more, but got {amount}")
    _require(
        callbacks or any(x is not None for x in (epochs, max_time, patience, min_grad_norm, tolerance)),
        "nothing says when to stop; pass epochs, max_time, patience, min_grad_norm or tolerance",
    )
    _require(clip_grad_norm is None or not isinstance(optimizer, LBFGS), "LBFGS needs true gradients; do not clip them")
    _check_data(data, validation, batch_size is not None or drop_last, steps_per_epoch)

    alarm, measures = Alarm(max_time), named_metrics(metrics, loss)
    extras = [*(["penalty"] if penalty else []), "grad_norm"]
    validated = [] if validation is None else [f"val_{name}" for name in ("loss", *measures)]
    history = History({name: [] for name in ("loss", *measures, *extras, "lr", *validated)})
    state = State(model, optimizer, history, {"schedule": schedule, "data": data, "validation": validation})
    parameters: list[Any] = [*model.parameters()] or [*optimizer._parameters()]
    compiling, average = Compiling(state.tensors, jit), Average(optimizer) if parallel else None
    steps = Steps(model, state.tensors, loss, [*measures.values()], average, compiling)
    sources, device = Sources(parameters), parameters[0].device

    plan = Batching(batch_size, shuffle, drop_last, keep=epochs != 1 and steps_per_epoch is None)
    source = sources.make("training", data, plan)
    totals, position = (
        Totals([*measures.values()], len(extras), device, parallel),
        Position(source, data, steps_per_epoch),
    )
    step = steps.training(source.fetch, totals, optimizer, _as_function(penalty), clip_grad_norm)
    keys = source.keys if checkpoint is None and steps_per_epoch is None else position.epoch
    training, validating = Phase(keys, steps_per_epoch or source.length, step, totals), None
    if validation is not None:
        source = sources.make("validation", validation, Batching(batch_size))
        totals = Totals([*measures.values()], 0, device, parallel)
        validating = Phase(source.keys, source.length, steps.validation(source.fetch, totals), totals)

    if parallel:
        synchronize(model, optimizer)
    saving = None
    if checkpoint is not None:
        saving = Checkpoint(checkpoint, checkpoint_every, state, position, training.totals, compiling, parallel)
        if saving.resume():
            note(f"resuming after epoch {history.epochs}, from {checkpoint!s}")
        else:
            saving.keep_epoch()  # a path that cannot be written should fail now, not after a long epoch
    with enable_grad(), sharing_statistics(model) if parallel else contextlib.nullcontext():
        Loop(
            state, optimizer, training, validating, limits, alarm, schedule, schedule_every == "step", callbacks,
            saving, position, Frozen(model), parallel,
        ).run(progress)  # fmt: skip
    return history


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"fit: {problem}")


def _check_parts(loss: Any, optimizer: Any, schedule: Any, schedule_every: str) -> None:
    _require(
        callable(loss) and not isinstance(loss, type),
        f"the loss is {loss!r}; pass a function of the prediction and the target, such as nn.MSELoss()",
    )
    _require(
        isinstance(optimizer, Optimizer),
        f"the optimizer is {optimizer!r}; pass one such as optim.Adam(model.parameters())",
    )
    _require(optimizer._average is None, "this optimizer is set up by data_parallel; use fit(parallel=True) instead")
    _require(schedule_every in ("epoch", "step"), f"schedule_every is 'epoch' or 'step', but got {schedule_every!r}")
    _require(
        schedule is None or getattr(schedule, "optimizer", None) is optimizer,
        "the schedule does not belong to the optimizer; make it with optim.lr_scheduler, and pass its optimizer too",
    )
    _require(
        schedule_every == "epoch" or not isinstance(schedule, ReduceLROnPlateau),
        "a plateau schedule follows each epoch's loss; leave schedule_every out",
    )
    _require(
        schedule_every == "step" or getattr(schedule, "_batches", 0) <= 1,
        "a schedule with steps_per_epoch takes a step for each batch; pass schedule_every='step'",
    )


def _check_data(data: Any, validation: Any, asks_for_batches: bool, steps_per_epoch: int | None) -> None:
    for each in (data, validation):
        _require(
            not isinstance(each, Dataset) and (isinstance(each, Iterable) or not is_dataset(each)),
            f"a {type(each).__name__} gives single examples; pass nn.DataLoader(dataset, batch_size)",
        )
    if is_arrays(data):
        _require(steps_per_epoch is None, "steps_per_epoch is for an iterable of batches; with arrays, use batch_size")
    else:
        _require(
            not asks_for_batches,
            "batch_size and drop_last are for a tuple (x, y), but this data is already in batches; leave them out",
        )


def _as_function(penalty: float | Callable[[Module], Any] | None) -> Callable[[Module], Any] | None:
    if callable(penalty):
        return penalty
    if not penalty:
        return None
    factor = float(penalty)
    return lambda model: factor * sum(x.square().sum() for x in model.parameters() if x.ndim > 1)
