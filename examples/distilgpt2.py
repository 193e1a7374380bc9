"""Loads distilgpt2 from Hugging Face, continues a prompt, fine-tunes the model on a text, and continues it again.

Run it with `python examples/distilgpt2.py`, after `pip install ".[examples]"`. The first run downloads 350 MB.
"""

import argparse
import json
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import tapegrad as tg
from tapegrad import Tensor, nn, optim
from tapegrad.nn import functional as F

# The layers have the names that their weights have in GPT-2's files.


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, cache: Tensor | None, start: int) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = self.c_attn(x).reshape(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[0, :, :, start : start + length] = key
            cache[1, :, :, start : start + length] = value
            key, value = cache
        is_seen = tg.arange(key.shape[2]) <= start + tg.arange(length)[:, None]
        return self.c_proj(F.scaled_dot_product_attention(query, key, value, is_seen).swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, eps: float) -> None:
        super().__init__()
        self.ln_1, self.attn, self.ln_2 = nn.LayerNorm(width, eps), Attention(width, heads), nn.LayerNorm(width, eps)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor, cache: Tensor | None, start: int) -> Tensor:
        x = x + self.attn(self.ln_1(x), cache, start)
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    """From ids of shape (batch, length) to logits for the next ones, of shape (batch, length, tokens).

    With a cache from `new_cache`, the ids go on from position `start` of a text whose beginning the model has seen.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.heads, self.context = config["n_head"], config["n_positions"]
        self.wte, self.wpe = nn.Embedding(config["vocab_size"], width), nn.Embedding(self.context, width)
        self.h = nn.ModuleList([Block(width, self.heads, eps) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm(width, eps)

    def forward(self, ids: np.ndarray, cache: list[Tensor] | None = None, start: int = 0) -> Tensor:
        x = self.wte(ids) + self.wpe(start + tg.arange(ids.shape[1]))
        for i, block in enumerate(self.h):
            x = block(x, cache[i] if cache else None, start)
        return F.linear(self.ln_f(x), self.wte.weight)

    def new_cache(self, length: int) -> list[Tensor]:
        """Room for each block's keys and values, for one text of this many tokens."""
        shape = (2, 1, self.heads, length, self.wte.embedding_dim // self.heads)
        return [tg.zeros(shape, dtype=tg.float32) for _ in self.h]


def with_saved_weights(model: GPT2, saved: dict[str, Tensor]) -> GPT2:
    """GPT-2's files hold the matrices of its dense layers as (inputs, outputs)."""
    saved = {key.removeprefix("transformer."): x for key, x in saved.items()}
    model.load_state_dict({key: saved[key].t() if ".c_" in key else saved[key] for key in model.state_dict()})
    return model


def load(name: str) -> tuple[GPT2, CompiledTokenizer]:
    """A model of the GPT-2 family, by its name on Hugging Face or from a folder."""

    def file(filename: str) -> Path:
        return Path(name, filename) if Path(name).is_dir() else Path(hf_hub_download(name, filename))

    config = json.loads(file("config.json").read_text("utf-8"))
    if (kind := (config.get("model_type"), config.get("activation_function"))) != ("gpt2", "gelu_new"):
        sys.exit(f"{name} has the type and activation {kind}, but this example builds only gpt2 with gelu_new")
    model = with_saved_weights(GPT2(config), tg.load(file("model.safetensors")))
    return model, Tokenizer.from_file(str(file("tokenizer.json"))).compile()


def generate(model: GPT2, prompt: list[int], count: int, top_k: int = 40, temperature: float = 0.8) -> list[int]:
    """The prompt and `count` more tokens, each drawn from the `top_k` likeliest."""
    ids, cache, seen = list(prompt), model.new_cache(len(prompt) + count), 0
    for _ in range(count):
        with tg.no_grad():
            logits, tokens = model(np.array([ids[seen:]]), cache, seen)[0, -1].topk(
                min(top_k, model.wte.num_embeddings)
            )
        seen = len(ids)
        ids.append(int(tokens[tg.multinomial(tg.softmax(logits / temperature), 1).item()]))
    return ids


def fine_tune(model: GPT2, ids: np.ndarray, steps: int, batch_size: int, length: int, rate: float) -> list[float]:
    """Trains all the weights on random stretches of a text, and gives the loss of each step."""
    optimizer, losses = optim.AdamW(model.parameters(), lr=rate), []

    @tg.jit
    def step(x: np.ndarray, y: np.ndarray) -> float:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x).reshape(y.size, -1), y.reshape(-1))
        loss.backward()
        optimizer.step()
        return loss.item()

    for done in range(1, steps + 1):
        places = tg.randint(len(ids) - length, (batch_size, 1)).numpy() + np.arange(length)
        losses.append(step(ids[places], ids[places + 1]))
        if done % 10 == 0 or done in (1, steps):
            print(f"step {done:4}  loss {losses[-1]:.3f}")
    return losses


def read_text(path: Path | None) -> str:
    try:
        return path.read_text("utf-8-sig") if path else " ".join(" ".join(topics.values()).split())
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path} as UTF-8 text: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a UTF-8 text to learn from; by default Python's help pages")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    parser.add_argument("--prompt", default="When a class is")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a terminal may lack some characters
    tg.manual_seed(0)

    text = read_text(options.file)
    model, tokenizer = load(options.model)
    prompt, ids, length = tokenizer.encode(options.prompt).ids, tokenizer.encode(text).ids, min(128, model.context)
    if not prompt or not 0 <= options.tokens <= model.context - len(prompt):
        parser.error(f"give a prompt, and from 0 to {model.context} tokens in all, counting its {len(prompt)}")
    if len(ids) <= length:
        parser.error(f"the text has {len(ids)} tokens, but training needs at least {length + 1}; use a longer one")

    print(f"{model.num_parameters():,} parameters; {len(ids):,} tokens to learn from")
    print(f"\nBefore: {tokenizer.decode(generate(model, prompt, options.tokens))}\n")
    fine_tune(model, np.array(ids), options.steps, batch_size=2, length=length, rate=1e-4)
    print(f"\nAfter: {tokenizer.decode(generate(model, prompt, options.tokens))}")


if __name__ == "__main__":
    main()
