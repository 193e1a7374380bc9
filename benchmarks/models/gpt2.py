"""The model of examples/distilgpt2.py: a full step, a LoRA step, one token with a cache, and loading."""

from __future__ import annotations

import tempfile
from pathlib import Path

import safetensors.numpy
from distilgpt2 import GPT2, with_saved_weights

import tapegrad as torch
from models import BATCHES, Calls, integers, weight, with_weights
from tapegrad import Tensor, nn
from tapegrad.nn import functional as F

RANK = 8


def config(blocks: int, heads: int, tokens: int) -> dict[str, float]:
    sizes = {"n_layer": blocks, "n_head": heads, "n_embd": 64 * heads, "vocab_size": tokens}
    return {**sizes, "n_positions": 1024, "layer_norm_epsilon": 1e-5}


class LowRank(nn.Module):
    """A frozen layer, to which two narrow ones add a correction."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down, self.up = nn.Linear(base.in_features, RANK, False), nn.Linear(RANK, base.out_features, False)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + 2 * self.up(self.down(x))


def step(model: GPT2, optimizer: torch.optim.Optimizer, x: Tensor, y: Tensor) -> float:
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten())
    loss.backward()
    optimizer.step()
    return loss.item()


def _training(model: GPT2, batch: int, length: int) -> Calls:
    optimizer = torch.optim.AdamW([x for x in with_weights(model).parameters() if x.requires_grad], lr=1e-4)
    texts = integers("texts", model.wte.num_embeddings, BATCHES, batch, length + 1)
    return step, [(model, optimizer, torch.tensor(x[:, :-1]), torch.tensor(x[:, 1:])) for x in texts]


def training(batch: int, length: int, **sizes: int) -> Calls:
    return _training(GPT2(config(**sizes)), batch, length)


def lora(batch: int, length: int, **sizes: int) -> Calls:
    model = GPT2(config(**sizes)).requires_grad_(False)
    for block in model.h:
        block.attn.c_attn = LowRank(block.attn.c_attn)
    return _training(model, batch, length)


def one_token(length: int, **sizes: int) -> Calls:
    def predict(model: GPT2, ids: Tensor, cache: list[Tensor], start: int) -> Tensor:
        with torch.no_grad():
            return model(ids, cache, start)

    model = with_weights(GPT2(config(**sizes)))
    cache, ids = model.new_cache(length), integers("texts", sizes["tokens"], length, 1, 1)
    return predict, [(model, torch.tensor(x), cache, start) for start, x in enumerate(ids)]


def loading(**sizes: int) -> Calls:
    if torch.__name__ == "torch":
        from safetensors.torch import load_file
    else:
        load_file = torch.load

    def load(folder: tempfile.TemporaryDirectory[str]) -> Tensor:
        model = with_saved_weights(GPT2(config(**sizes)), load_file(Path(folder.name, "model.safetensors")))
        return model.h[-1].attn.c_attn.weight[0].detach() + 0

    shapes = {key: x.shape[::-1] if ".c_" in key else x.shape for key, x in GPT2(config(**sizes)).state_dict().items()}
    folder = tempfile.TemporaryDirectory()
    saved = {key: weight(key, *shape) for key, shape in shapes.items()}
    safetensors.numpy.save_file(saved, Path(folder.name, "model.safetensors"))
    return load, [(folder,)]
