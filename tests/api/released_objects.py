"""Objects of every kind that users pickle.

Run with an old release installed, this file wrote the pickle that `test_old_pickles.py` opens:
`python tests/api/released_objects.py tests/data/release_0.1.0.pickle`. Each release should add a pickle of its own.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import tapegrad as tg
from tapegrad import nn, optim

X = np.linspace(-1, 1, 16).reshape(2, 2, 4)
LABELS = np.array([0, 1])


class Network(nn.Module):
    """A layer of every family, in a class of the user's own."""

    def __init__(self):
        super().__init__()
        self.signal = nn.Sequential(
            *(nn.Conv1d(2, 2, 3, padding=1), nn.BatchNorm1d(2), nn.ReLU(), nn.MaxPool1d(1), nn.AvgPool1d(1)),
            *(nn.AdaptiveAvgPool1d(2), nn.LayerNorm(2), nn.RMSNorm(2), nn.Dropout(0.0), tg.sin, nn.Identity()),
        )
        self.memories = nn.ModuleList([nn.RNN(2, 2), nn.GRU(2, 2), nn.LSTM(2, 2)])
        self.parts = nn.ModuleDict({"attention": nn.MultiheadAttention(2, 1), "table": nn.Embedding(2, 2)})
        self.head = nn.Sequential(nn.Flatten(), nn.ResidualBlock(4), nn.MLP([4, 2, 2], nn.functional.silu))
        self.register_buffer("shift", tg.ones(2, dtype="float32"))
        self.register_forward_hook(doubled)

    def forward(self, x):
        x = self.signal(x) + self.parts["table"](LABELS) + self.shift
        for memory in self.memories:
            x = x + memory(x)[0]
        return self.head(self.parts["attention"](x, x, x)[0])


def doubled(module, args, output):
    return 2 * output


def halved(epoch):
    return 0.5**epoch


def train(model, criterion, optimizer, schedule):
    """One step, and the loss before it."""

    def closure():
        optimizer.zero_grad()
        loss = criterion(model(X), LABELS)
        loss.backward()
        return loss

    loss = optimizer.step(closure).item()
    schedule.step(*[loss] * isinstance(schedule, optim.lr_scheduler.ReduceLROnPlateau))
    return loss


def runs():
    """Models with their losses, optimizers and schedules, each two steps into training."""
    lr = optim.lr_scheduler
    for make_optimizer, make_schedule in (
        (optim.AdamW, lambda x: lr.SequentialLR(x, [lr.LinearLR(x), lr.CosineAnnealingLR(x, 5)], [3])),
        (optim.Adam, lambda x: lr.ReduceLROnPlateau(x, patience=0)),
        (lambda x: optim.SGD(x, 0.1, momentum=0.9), lambda x: lr.StepLR(x, 1)),
        (optim.RMSprop, lambda x: lr.LambdaLR(x, halved)),
        (lambda x: optim.LBFGS(x, 0.1, max_iter=1), lambda x: lr.ExponentialLR(x, 0.5)),
    ):
        model = Network() if make_optimizer is optim.AdamW else nn.Sequential(nn.Flatten(), nn.Linear(8, 2))
        optimizer = make_optimizer(model.parameters())
        run = model, nn.CrossEntropyLoss([1.0, 2.0]), optimizer, make_schedule(optimizer)
        train(*run), train(*run)
        yield run


def everything():
    tg.manual_seed(0)
    tensor = tg.Tensor([1.0, 2.0], requires_grad=True, name="w")
    (tensor * tensor).sum().backward()
    loader = nn.DataLoader((X[0], X[1]), shuffle=True, seed=3)
    model, trained = nn.Linear(4, 4), list(runs())
    spaces = {"tg": tg, "linalg": tg.linalg, "nn": nn, "functional": nn.functional, "init": nn.init, "utils": nn.utils}
    spaces |= {"optim": optim, "lr_scheduler": optim.lr_scheduler, "backends": tg.backends}
    return {
        "tensor": tensor,
        "runs": trained,
        "next losses": [[train(*run) for _ in range(3)] for run in pickle.loads(pickle.dumps(trained))],
        "history": nn.fit(model, loader, loss=nn.MSELoss(), epochs=2, jit=False),
        "loader": loader,
        "next batches": [x.tolist() for x, _ in pickle.loads(pickle.dumps(loader))],
        "results": [tg.linalg.svd(X[0]), tg.linalg.qr(X[0]), tg.linalg.eigh(np.eye(2)), tg.linalg.slogdet(np.eye(2))],
        "more results": [tg.linalg.lstsq(np.eye(2), np.ones(2)), model.load_state_dict(model.state_dict())],
        "public names": {
            (space, name): thing
            for space, module in spaces.items()
            for name in getattr(module, "__all__", dir(module))
            if name[0] != "_" and callable(thing := getattr(module, name))
            and str(getattr(thing, "__module__", "")).startswith("tapegrad")
        },
    }  # fmt: skip


if __name__ == "__main__":
    import released_objects  # so that the pickle finds `Network` under this name, and not in `__main__`

    Path(sys.argv[1]).write_bytes(pickle.dumps(released_objects.everything()))
