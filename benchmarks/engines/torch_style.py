"""What tapegrad and PyTorch share: both run this very code, with their own package as `library`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workloads import Workload


def sequence_layers(library: Any) -> dict[str, Callable[..., Any]]:
    nn = library.nn
    base: Any = nn.Module

    def thirds(x: Any, width: int) -> Any:
        if library.__name__ == "torch":  # its slices are slower to differentiate than its split
            return x.split(width, -1)
        return [x[..., start : start + width] for start in range(0, 3 * width, width)]

    class Embed(base):
        def __init__(self, tokens: int, length: int, width: int) -> None:
            super().__init__()
            self.tokens, self.positions = nn.Embedding(tokens, width), nn.Embedding(length, width)

        def forward(self, ids: Any) -> Any:
            return self.tokens(ids) + self.positions.weight

    class Decoder(base):
        def __init__(self, width: int, heads: int) -> None:
            super().__init__()
            self.heads, self.norm = heads, nn.LayerNorm(width)
            self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.body = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            batch, length, width = x.shape
            parts = thirds(self.project(self.norm(x)), width)
            q, k, v = (part.reshape(batch, length, self.heads, -1).swapaxes(1, 2) for part in parts)
            attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(attended.swapaxes(1, 2).reshape(x.shape))
            return x + self.body(x)

    class Recurrent(base):
        def __init__(self, inputs: int, width: int) -> None:
            super().__init__()
            self.lstm = nn.LSTM(inputs, width, batch_first=True)

        def forward(self, x: Any) -> Any:
            _, (hidden, _) = self.lstm(x)
            return hidden[0]

    return {"embed": Embed, "decoder": Decoder, "lstm": Recurrent}


def build_model(library: Any, workload: Workload, block: Callable[[int], Any]) -> Any:
    nn = library.nn
    makers = {"linear": nn.Linear, "tanh": nn.Tanh, "relu": nn.ReLU, "block": block, **sequence_layers(library)}
    makers |= {"conv": lambda *sizes: nn.Conv2d(*sizes, padding=sizes[2] // 2), "pool": nn.MaxPool2d}
    makers |= {"norm": nn.LayerNorm, "flatten": nn.Flatten}
    model = nn.Sequential(*(makers[kind](*sizes) for kind, *sizes in workload.layers)).to(
        getattr(library, workload.dtype)
    )
    model.load_state_dict(dict(zip(model.state_dict(), map(library.tensor, workload.weights()), strict=True)))
    return model


def build_loss(library: Any, workload: Workload, model: Any) -> Callable[[Any, Any], Any]:
    functional, grad = library.nn.functional, library.autograd.grad

    def laplacian(x: Any) -> Any:
        x = x.detach().requires_grad_()
        (slopes,) = grad(model(x).sum(), x, create_graph=True)
        first, *others = (grad(slopes[:, i].sum(), x, create_graph=True)[0][:, i : i + 1] for i in range(x.shape[1]))
        return sum(others, first)

    predict = laplacian if workload.loss == "laplacian" else model
    criterion = functional.cross_entropy if workload.loss == "cross_entropy" else functional.mse_loss
    return lambda x, y: criterion(predict(x), y)


def build_step(loss_of: Callable[[Any, Any], Any], optimizer: Any) -> Callable[[Any, Any], Any]:
    def step(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def build_inference(library: Any, model: Any) -> Callable[[Any, Any], Any]:
    def step(x: Any, y: Any) -> Any:
        with library.no_grad():
            return model(x)

    return step


def build_batches(library: Any, workload: Workload, device: str) -> list[tuple[Any, Any]]:
    return [(library.tensor(x, device=device), library.tensor(y, device=device)) for x, y in workload.batches()]
