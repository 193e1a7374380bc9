"""A user's program with no mistake in it. It must run, and pass mypy and pyright at their strictest."""

from collections.abc import Callable, Sequence
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import tapegrad as tg
import tapegrad.nn.functional as F
from tapegrad import Tensor, backends, nn, optim
from tapegrad.optim.lr_scheduler import CosineAnnealingLR, LinearLR, ReduceLROnPlateau, SequentialLR
from tapegrad.typing import ArrayLike, Axis, DTypeLike


def arithmetic() -> float:
    x = Tensor([1.0, 2.0, 3.0], requires_grad=True, name="x")
    y = tg.tensor(np.arange(3), dtype=tg.float64)
    matrix = np.ones((3, 3))
    assert_type(2 * x - y / 3 + x**2 + [1, 2, 3] + (-x) % 2, Tensor)
    assert_type(matrix @ x + np.float32(2) * x + x @ matrix, Tensor)
    assert_type((x > 1) & ~(x == 3) | (y != 0), Tensor)
    assert_type(divmod(x, 2), tuple[Tensor, Tensor])
    assert_type(tg.sin(1.0) + tg.arctan2(x, y) + tg.maximum(x, np.int64(0)) + abs(x).sqrt(), Tensor)
    with x.register_hook(lambda gradient: gradient.clip(-1, 1)):
        x.sum().backward(retain_graph=True)
    assert_type(x.shape, tuple[int, ...])
    assert_type(x.size + x.ndim + len(x), int)
    loss = (tg.exp(x) * y).sum(axis=0, keepdims=True).mean()
    x.grad = None
    loss.backward()
    with tg.no_grad():
        x -= 0.1 * x.grad
    x.data -= 0.1 * x.grad
    x.data = np.zeros(3)
    if x.grad is not None:
        x.grad *= 0.5
    x.grad = None
    print(f"{loss:.3f}", ["a", "b", "c"][y.argmax().item()], np.allclose(y, x.detach()))
    return loss.item()


def centred(x: ArrayLike, axis: Axis = 0, dtype: DTypeLike = "float32") -> Tensor:
    return tg.asarray(x, dtype) - tg.mean(x, axis, keepdims=True)


def arrays(widths: Sequence[int]) -> NDArray[np.float64]:
    x = tg.zeros(2, 3) + tg.ones((2, 3), "float32") + tg.rand(size=(2, 3)) + tg.randn(widths, dtype=float)
    x[0, 1:] = [1, 2]
    x[x > 1] = 0
    x[..., None][np.array([0])] = Tensor(1.0)
    for row in centred(x, (0, 1)).T:
        assert_type(row.reshape(-1, 1).transpose(1, 0).astype(np.float32).to("cpu"), Tensor)
    first, second = tg.split(tg.concatenate([x, x.numpy()], axis=1), 2, axis=1)
    assert_type(tg.einsum("ij,kj->ik", first, second) + tg.array([[x[0, 0], 0], [0, 1.5]]), Tensor)
    assert_type(tg.pad(tg.atleast_2d(range(3)), ((0, 1), (1, 1))), Tensor)
    assert_type(tg.full_like(x, tg.pi, requires_grad=True) + tg.linspace(0, 1, 3) + tg.arange(3, dtype="int8"), Tensor)
    assert_type(tg.randint(0, 10, (2, 3)).sum(np.int64(0)).argmax(np.int64(0)), Tensor)
    return x.numpy()


def linear_algebra() -> Tensor:
    a = tg.eye(3) * 2
    values, vectors = tg.linalg.eigh(a)
    u, s, vh = tg.linalg.svd(a)
    assert_type(tg.linalg.svd(a, compute_uv=False), Tensor)
    assert_type(tg.linalg.qr(a).R + tg.linalg.qr(a, mode="r"), Tensor)
    assert_type(tg.linalg.slogdet(a).logabsdet + tg.linalg.norm(a, "fro"), Tensor)
    return tg.linalg.solve(vectors * values, np.ones(3)) + (u * s) @ vh


def transforms() -> None:
    def energy(x: Tensor, scale: float = 1.0) -> Tensor:
        return scale * x.square().sum()

    value, slope = tg.value_and_grad(energy)(np.ones(3), scale=2.0)
    print(value, slope, tg.hessian(energy)([1.0, 2.0][0]), tg.vmap(tg.grad(energy))(tg.ones(4, 3)))
    x = tg.randn(3, requires_grad=True)
    (gradient,) = tg.autograd.grad(tg.checkpoint(energy, x, scale=2.0), x, create_graph=True)
    gradient.sum().backward()
    _, pull = tg.vjp(energy, x)
    print(pull(1.0), tg.jvp(energy, (x,), (x,)))
    assert_type(tg.gradcheck(energy, x), bool)
    with tg.detect_anomaly(), backends.using("cpu"):
        assert_type(backends.available(), list[str])


class Block(nn.Module):
    mask: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)
        self.body = nn.Sequential(nn.Linear(width, 8), nn.GELU(), tg.sin, nn.Dropout(0.1), nn.Linear(8, width))
        self.gain = nn.Parameter(np.ones(width), dtype="float32")
        self.register_buffer("mask", tg.ones(width, dtype="float32"))

    def forward(self, x: Tensor, causal: bool = False) -> Tensor:
        attended, weights = self.attention(x, x, x, is_causal=causal)
        assert weights.shape[0] == len(x)
        return self.body(self.norm(x + attended) * self.gain * self.mask)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10, 4)
        self.blocks = nn.ModuleList(Block(4) for _ in range(2))
        self.extras: nn.ModuleList = nn.ModuleList([nn.Identity(), tg.tanh])
        self.memory, self.gates = nn.LSTM(4, 4, batch_first=True), nn.GRU(4, 4)
        self.heads = nn.ModuleDict({"class": nn.Linear(4, 3)})
        nn.init.zeros_(self.heads["class"].bias)
        nn.init.orthogonal_(self.memory.weight_hh_l0)
        nn.init.xavier_uniform_(self.blocks[0].body[0].weight)

    def forward(self, tokens: ArrayLike) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, causal=True)
        x, (hidden, cells) = self.memory(self.extras[1](x))
        _, last = self.gates(hidden + cells)
        return self.heads["class"](x.mean(1) + last[0])

    @tg.no_grad()
    def predict(self, tokens: ArrayLike) -> Tensor:
        return self(tokens).argmax(-1)

    @tg.jit
    def scaled(self, x: Tensor, factor: float) -> Tensor:
        return x * factor


@tg.no_grad
def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(-1) == labels).mean()


def train() -> None:
    tg.manual_seed(0)
    model = Model().to("float32").train()
    optimizer = optim.AdamW([{"params": model.parameters(), "lr": 1e-2}], betas=(0.9, 0.99))
    schedule = SequentialLR(optimizer, [LinearLR(optimizer), CosineAnnealingLR(optimizer, 10)], [5])
    plateau = ReduceLROnPlateau(optimizer)
    criterion: Callable[[Tensor, Tensor], Tensor] = nn.CrossEntropyLoss(label_smoothing=0.1)

    def step(tokens: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = criterion(model(tokens), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    for tokens, labels in nn.DataLoader((tg.randint(10, (4, 5)), [0, 1, 2, 0]), batch_size=4, shuffle=True):
        plateau.step(step(assert_type(tokens, Tensor), labels))
        schedule.step()
        assert_type(model.predict(tokens), Tensor)
        assert_type(accuracy(model(tokens), labels), Tensor)
    assert_type(model.scaled(tg.ones(2), 0.5), Tensor)
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.bias is not None:
            assert_type(nn.init.normal_(module.weight, std=0.02), nn.Parameter)
    tg.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "run.safetensors")
    assert_type(model.load_state_dict(tg.load("run.safetensors")["model"]).missing_keys, list[str])


def compiled() -> None:
    layer = nn.Conv2d(1, 2, (3, 3), padding="same")

    @tg.jit
    def features(images: Tensor, *, size: int = 2) -> Tensor:
        return F.max_pool2d(F.relu(layer(images)), size).reshape(len(images), -1)

    assert_type(features(tg.ones(2, 1, 4, 4), size=2), Tensor)
    print(len(features.programs), features.explain())
    features.clear_cache()
    assert_type(tg.jit(nn.Flatten())(tg.ones(2, 2, 2)), Tensor)


def fitted() -> float:
    x = np.linspace(0, 1, 8).reshape(-1, 1)
    model = nn.MLP([1, np.int64(4), 1], activation=nn.Tanh)
    history = nn.fit(
        model,
        (x, 2 * x),
        loss=nn.MSELoss(),
        optimizer=optim.SGD(model.parameters(), lr=0.1),
        epochs=2,
        validation=nn.DataLoader((x, 2 * x), 4),
        metrics=["mae", F.huber_loss],
        callbacks=lambda history: history.epochs > 1,
        jit=False,
    )
    print(nn.summary(model, x), tg.tape(model(x)), history.stopped)
    return history["loss"][-1]


if __name__ == "__main__":
    print(arithmetic(), arrays([2, 3]), linear_algebra(), fitted())
    transforms()
    train()
    compiled()
