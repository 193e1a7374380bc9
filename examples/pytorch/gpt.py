"""A small GPT learns to write like Python's own help pages, one character at a time."""

import math
from dataclasses import dataclass
from pydoc_data.topics import topics

import tapegrad as torch
import tapegrad.nn as nn
from tapegrad.nn import functional as F

torch.set_default_dtype(torch.float32)
device = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass
class Config:
    vocab_size: int
    context: int
    width: int
    layers: int
    heads: int = 4
    dropout: float = 0.1


class CausalSelfAttention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.heads = config.heads
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.proj = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.register_buffer("mask", torch.tril(torch.ones(config.context, config.context)))

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (part.view(B, T, self.heads, -1).transpose(1, 2) for part in self.qkv(x).split(C, dim=2))
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.mask[:T, :T] == 0, float("-inf"))
        y = F.softmax(scores, dim=-1) @ v
        return self.dropout(self.proj(y.transpose(1, 2).contiguous().view(B, T, C)))


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.norm1 = nn.LayerNorm(config.width)
        self.attention = CausalSelfAttention(config)
        self.norm2 = nn.LayerNorm(config.width)
        self.mlp = nn.Sequential(
            nn.Linear(config.width, 4 * config.width),
            nn.GELU(),
            nn.Linear(4 * config.width, config.width),
            nn.Dropout(config.dropout),
        )

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.token_embedding = nn.Embedding(config.vocab_size, config.width)
        self.position_embedding = nn.Embedding(config.context, config.width)
        self.blocks = nn.ModuleList([Block(config) for _ in range(config.layers)])
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.vocab_size, bias=False)
        self.head.weight = self.token_embedding.weight
        self.apply(self._init_weights)

    def _init_weights(self, module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.02)
        if isinstance(module, nn.Linear) and module.bias is not None:
            torch.nn.init.zeros_(module.bias)

    def forward(self, idx):
        positions = torch.arange(0, idx.size(1), dtype=torch.long, device=idx.device)
        x = self.token_embedding(idx) + self.position_embedding(positions)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))

    @torch.no_grad()
    def generate(self, idx, new_tokens, temperature=0.8, top_k=10):
        for _ in range(new_tokens):
            logits = self(idx[:, -self.config.context :])[:, -1, :] / temperature
            best, _ = torch.topk(logits, top_k)
            logits[logits < best[:, [-1]]] = -float("inf")
            idx = torch.cat((idx, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
        return idx


def get_batch(data, batch_size, context):
    starts = torch.randint(len(data) - context, (batch_size,))
    x = torch.stack([data[i : i + context] for i in starts])
    y = torch.stack([data[i + 1 : i + context + 1] for i in starts])
    return x.to(device), y.to(device)


def train_step(model, optimizer, scheduler, x, y):
    logits = model(x)
    loss = F.cross_entropy(logits.view(-1, logits.size(-1)), y.view(-1))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()
    return loss.item()


def main(steps=1000, batch_size=24, context=64, width=128, layers=4, new_tokens=300):
    torch.manual_seed(0)
    text = " ".join(" ".join(topics.values()).encode("ascii", "ignore").decode().split())
    chars = sorted(set(text))
    index_of = {char: i for i, char in enumerate(chars)}
    data = torch.tensor([index_of[char] for char in text], dtype=torch.long)

    model = GPT(Config(len(chars), context, width, layers)).to(device)
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters")
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=steps)

    for step in range(1, steps + 1):
        loss = train_step(model, optimizer, scheduler, *get_batch(data, batch_size, context))
        if step % 100 == 0:
            print(f"step {step}: loss {loss:.3f}")

    model.eval()
    written = model.generate(torch.zeros((1, 1), dtype=torch.long, device=device), new_tokens)[0].tolist()
    print("".join(chars[i] for i in written))
    return written


if __name__ == "__main__":
    main()
