"""The GPT-2 example against the same model in PyTorch: a tiny random one, and with --thorough the real one."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tapegrad as tg

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
hub = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.torch")
F = torch.nn.functional

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "distilgpt2.py"))
WORDS = "abcdefg"
CONFIG = {"model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}
CONFIG |= {"vocab_size": len(WORDS), "n_positions": 12, "n_embd": 8, "n_head": 2, "n_layer": 2}


def their_logits(saved, ids, config):
    """GPT-2 in PyTorch, straight from the weights as its files hold them."""

    def layer(name):
        return saved[f"transformer.{name}.weight"], saved.get(f"transformer.{name}.bias")

    def dense(name, x):
        return x @ layer(name)[0] + layer(name)[1]

    def norm(name, x):
        return F.layer_norm(x, x.shape[-1:], *layer(name))

    x = layer("wte")[0][torch.tensor(ids)] + layer("wpe")[0][: ids.shape[1]]
    for i in range(config["n_layer"]):
        parts = dense(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)).chunk(3, -1)
        heads = [part.unflatten(-1, (config["n_head"], -1)).transpose(1, 2) for part in parts]
        seen = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + dense(f"h.{i}.attn.c_proj", seen.transpose(1, 2).flatten(2))
        x = x + dense(f"h.{i}.mlp.c_proj", F.gelu(dense(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x)), approximate="tanh"))
    return norm("ln_f", x) @ layer("wte")[0].T


@pytest.fixture
def saved(tmp_path):
    """Random weights, which `tmp_path` holds as a model on Hugging Face would."""
    torch.manual_seed(0)
    shapes = {
        key: x.shape[::-1] if ".c_" in key else x.shape for key, x in example["GPT2"](CONFIG).state_dict().items()
    }
    weights = {f"transformer.{key}": 0.5 * torch.randn(shape) for key, shape in shapes.items()}
    safetensors.save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return weights


def test_logits_are_pytorchs_with_and_without_a_cache(saved, tmp_path):
    model, _ = example["load"](str(tmp_path))
    ids, cache = np.array([[3, 1, 4, 1, 5, 2, 6]]), model.new_cache(9)
    expected = their_logits(saved, ids, CONFIG)
    with tg.no_grad():
        pieces = [model(ids[:, start:stop], cache, start) for start, stop in [(0, 4), (4, 5), (5, 7)]]
        np.testing.assert_allclose(model(ids).numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(tg.concatenate(pieces, 1).numpy(), expected, atol=1e-5)


def test_fine_tuning_gives_pytorchs_losses(saved, tmp_path):
    ids = np.array([3, 1, 4, 1, 5, 2, 6])  # just long enough for one stretch
    losses = example["fine_tune"](example["load"](str(tmp_path))[0], ids, steps=4, batch_size=2, length=6, rate=0.01)
    optimizer = torch.optim.AdamW([x.requires_grad_() for x in saved.values()], lr=0.01)
    for ours in losses:
        optimizer.zero_grad()
        loss = F.cross_entropy(their_logits(saved, ids[None, :-1], CONFIG)[0], torch.tensor(ids[1:]))
        loss.backward()
        optimizer.step()
        assert ours == pytest.approx(loss.item(), rel=1e-4)
    assert losses[-1] < losses[0]


@pytest.fixture
def command(saved, tmp_path, monkeypatch, capsys):
    def run(text, *options):
        (tmp_path / "text").write_text(text)
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "text"), "--model", str(tmp_path), *options])
        example["main"]()
        return capsys.readouterr().out

    return run


def test_the_command_continues_a_prompt(command):
    last = command("b c d " * 9, "--prompt", "g f", "--tokens", "10", "--steps", "0").splitlines()[-1].split()
    assert last[:3] == ["After:", "g", "f"] and len(last) == 13


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (12, ["--tokens", "1"], "needs at least 13"),
        (20, ["--tokens", "9"], "12 tokens in all"),
        (20, ["--prompt", ""], "prompt"),
    ],
)
def test_the_command_explains_what_does_not_fit(command, capsys, words, options, message):
    with pytest.raises(SystemExit):
        command("b " * words, *options)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_real_model(request):
    if not request.config.getoption("thorough"):
        pytest.skip("it downloads 350 MB, so it needs --thorough")
    name = "distilbert/distilgpt2"
    model, tokenizer = example["load"](name)
    ids = tokenizer.encode("The president of the United").ids
    saved = safetensors.load_file(hub.hf_hub_download(name, "model.safetensors"))
    expected = their_logits(saved, np.array([ids]), {"n_layer": 6, "n_head": 12})
    np.testing.assert_allclose(model(np.array([ids])).detach().numpy(), expected, atol=1e-3)
    assert tokenizer.decode(example["generate"](model, ids, 1, top_k=1)).endswith("United States")
    losses = example["fine_tune"](model, np.array(ids), steps=3, batch_size=1, length=len(ids) - 1, rate=1e-4)
    assert losses[2] < losses[1] < losses[0]
