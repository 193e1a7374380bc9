"""Trains a transformer to predict the next character of a text, and prints a sample of what it then writes.

Run it with `python examples/transformer.py book.txt`. Any UTF-8 text will do, and more of it does better.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np

import tapegrad as tg
from tapegrad import Tensor, nn, optim

LENGTH = 64  # how many characters the model sees at once
WIDTH, HEADS, BLOCKS = 96, 4, 3
BATCH_SIZE = 16
LEARNING_RATE = 3e-3


class Block(nn.Module):
    """Each position gathers from those before it, and then works on what it has gathered."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.feed_forward = nn.ResidualBlock(WIDTH, hidden=4 * WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normal = self.norm(x)
        gathered, _ = self.attention(normal, normal, normal, need_weights=False, is_causal=True)
        return self.feed_forward(x + gathered)


class Transformer(nn.Module):
    """From ids of shape (batch, length) to logits for the next ones, of shape (batch, length, tokens)."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(tokens, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, tokens))

    def forward(self, ids: np.ndarray) -> Tensor:
        return self.head(self.blocks(self.tokens(ids) + self.positions.weight[: ids.shape[1]]))


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except UnicodeDecodeError as error:
        sys.exit(f"{path} is not UTF-8 text (byte {error.start} does not decode); save it as UTF-8")
    if len(text) <= LENGTH:
        sys.exit(f"{path} has {len(text)} characters, but training needs at least {LENGTH + 1}; use a longer text")
    return text


def train(model: Transformer, ids: np.ndarray, steps: int) -> None:
    optimizer = optim.Adam(model.parameters())

    @tg.jit
    def step(x: np.ndarray, y: np.ndarray) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x).reshape(y.size, -1), y.reshape(-1))
        loss.backward()
        optimizer.step()
        return loss

    for done in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 + math.cos(math.pi * (done - 1) / steps)) / 2
        places = tg.randint(len(ids) - LENGTH, (BATCH_SIZE, 1)).numpy() + np.arange(LENGTH)
        loss = step(ids[places], ids[places + 1])
        if done % 200 == 0 or done == steps:
            print(f"step {done:5}  loss {loss.item():.3f}")


def continued(model: Transformer, prompt: np.ndarray, count: int, temperature: float = 0.8) -> np.ndarray:
    """`count` ids to follow a prompt of `LENGTH`, each drawn from the model's prediction."""

    @tg.jit
    def draw(context: np.ndarray) -> Tensor:
        with tg.no_grad():
            logits = model(context[None])[0, -1] / temperature
        # With this (Gumbel) noise added, each logit is the largest as often as the softmax says.
        return (logits - tg.log(-tg.log(tg.rand(logits.shape)))).argmax()

    ids = prompt
    for _ in range(count):
        ids = np.append(ids, draw(ids[-LENGTH:]).item())
    return ids[LENGTH:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the text to learn from")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--sample", type=int, default=500, help="how many characters to write")
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a terminal may lack some characters
    tg.manual_seed(0)

    text = read_text(options.file)
    alphabet, ids = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    model = Transformer(len(alphabet))
    print(f"{model.num_parameters():,} parameters, {len(text):,} characters, {len(alphabet)} of them different")
    train(model, ids, options.steps)
    sample = "".join(map(chr, alphabet[continued(model, ids[:LENGTH], options.sample)]))
    print(f"\nThe text's opening, and how the model goes on:\n\n{text[:LENGTH]}{sample}")


if __name__ == "__main__":
    main()
