"""Recurrent cells, packed sequences and transformers give PyTorch's values, gradients and keys."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn
from tapegrad.nn.utils import rnn

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:LSTM with projections")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def twins(make):
    ours, theirs = make(nn).double(), make(torch.nn).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({name: x + 0.1 * tg.randn_like(x) for name, x in ours.state_dict().items()})
    theirs.load_state_dict({name: torch.tensor(x.numpy()) for name, x in ours.state_dict().items()})
    return ours, theirs


def leaves(tree):
    return [x for part in tree for x in leaves(part)] if isinstance(tree, (tuple, list)) else [tree]


def with_gradients(library, module, call):
    """A function of arrays that gives the results of `call`, and then the gradients of a loss of them."""

    def run(*tensors):
        results = leaves(call(library.nn, module, *tensors))
        loss = sum(((x + 1) ** 2).sum() for x in results if x.requires_grad)
        inputs = [x for x in (*tensors, *module.parameters()) if x.requires_grad]
        return [*results, *library.autograd.grad(loss, inputs)]

    return run


def assert_same_results(ours, theirs, arrays):
    found, expected = (
        run(*[library.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays])
        for library, run in ((tg, ours), (torch, theirs))
    )
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a.numpy(), b.detach().numpy(), 1e-9, 1e-10, strict=True)


def plainly(nn, layer, *args):
    return layer(*args)


def packed(nn, layer, x, lengths, *state, **options):
    sequences = nn.utils.rnn.pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
    output, last = layer(sequences, state[0] if len(state) == 1 else state or None)
    return nn.utils.rnn.pad_packed_sequence(output, layer.batch_first, **options), last


def through_the_fields(nn, layer, x, lengths):
    data, *others = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    output, last = layer(nn.utils.rnn.PackedSequence(data.tanh(), *others))
    return [*output, last]


def from_lists(nn, layer, *sequences):
    padded = [nn.utils.rnn.pad_sequence(sequences, *options) for options in ((), (True, -2.0, "left"))]
    output, _ = layer(nn.utils.rnn.pack_sequence(sequences))
    return padded, nn.utils.rnn.unpack_sequence(output._replace(data=2 * output.data))


def translate(nn, model, source, target, padding):
    mask = model.generate_square_subsequent_mask(target.shape[model.batch_first], dtype=target.dtype)
    return model(source, target, tgt_mask=mask, src_key_padding_mask=padding, memory_key_padding_mask=padding)


def grouped(nn, _, *args, **options):
    return nn.functional.scaled_dot_product_attention(*args, enable_gqa=True, **options)


def no_module(nn):
    return nn.Identity()


PADDING, LATER = np.arange(4) >= np.array([[4], [2]]), np.triu(np.ones((4, 4), bool), 1)
CASES = {
    "rnn cell": (lambda nn: nn.RNNCell(3, 4, False, "relu"), plainly, [normal(3), normal(4)]),
    "gru cell": (lambda nn: nn.GRUCell(3, 4), lambda nn, cell, x: cell(x, cell(x)), [normal(2, 3)]),
    "lstm cell": (lambda nn: nn.LSTMCell(3, 4), lambda nn, cell, x: cell(x, cell(x)), [normal(2, 3)]),
    "projected lstm": (lambda nn: nn.LSTM(3, 4, 2, proj_size=2), plainly, [normal(3, 3)]),
    "packed lstm": (
        lambda nn: nn.LSTM(2, 4, bidirectional=True, proj_size=3),
        lambda *args: packed(*args, padding_value=-1.0, total_length=6),
        [normal(5, 3, 2), np.array([2, 4, 1]), normal(2, 3, 3), normal(2, 3, 4)],
    ),
    "packed gru": (lambda nn: nn.GRU(2, 3, 2, batch_first=True), packed, [normal(3, 5, 2), np.array([2, 4, 2])]),
    "packed fields": (lambda nn: nn.RNN(2, 3), through_the_fields, [normal(4, 3, 2), np.array([2, 3, 2])]),
    "lists of sequences": (lambda nn: nn.RNN(2, 3), from_lists, [normal(3, 2), normal(1, 2)]),
    "attention with more keys": (
        lambda nn: nn.MultiheadAttention(6, 2, add_bias_kv=True, add_zero_attn=True),
        lambda nn, layer, x, padding, mask: layer(x, x, x, padding, attn_mask=mask, is_causal=True),
        [normal(4, 2, 6), PADDING, LATER],
    ),
    "grouped queries": (
        no_module,
        grouped,
        [normal(2, 6, 3, 5), normal(2, 2, 4, 5), normal(2, 3, 4, 2), normal(6, 1, 4)],
    ),
    "causal grouped queries": (
        no_module,
        lambda *args: grouped(*args, is_causal=True),
        [normal(4, 3, 5), normal(2, 4, 5), normal(2, 4, 2)],
    ),
    "encoder": (
        lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 5, 0, nn.GELU(), 0.1, True, True, False), 2),
        lambda nn, encoder, x, mask, padding: encoder(x, mask, padding, is_causal=True),
        [normal(2, 4, 6), LATER, PADDING],
    ),
    "decoder layer of one example": (
        lambda nn: nn.TransformerDecoderLayer(6, 3, 5, activation="gelu", norm_first=True).eval(),
        plainly,
        [normal(3, 6), normal(4, 6), normal(3, 3), normal(3, 3, 4), normal(3), normal(4)],
    ),
    "transformer": (
        lambda nn: nn.Transformer(6, 2, 1, 1, 5, 0),
        translate,
        [normal(4, 2, 6), normal(3, 2, 6), PADDING],
    ),
    "parameter containers": (
        lambda nn: nn.ModuleList([nn.ParameterList(nn.Linear(2, 2).parameters()), parameter_dict(nn)]),
        lambda nn, both, x: [x * p for p in both[0]] + [x * both[0][-1] * both[1]["bias"] + both[1].weight],
        [normal(2)],
    ),
}


def parameter_dict(nn):
    return nn.ParameterDict(dict(nn.Linear(2, 2).named_parameters()))


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, mode):
    make, call, arrays = CASES[name]
    ours, theirs = twins(make)
    assert_same_results(mode(with_gradients(tg, ours, call)), with_gradients(torch, theirs, call), arrays)


def test_one_program_serves_for_all_packed_batches():
    ours, theirs = twins(lambda nn: nn.GRU(2, 3, bidirectional=True))
    compiled, random = tg.jit(with_gradients(tg, ours, packed)), np.random.default_rng(0)
    for length, batch in [(9, 10), (11, 12), (14, 9)]:
        for _ in range(2):
            lengths = random.permutation([length, *random.integers(1, length, batch - 1)])
            assert_same_results(compiled, with_gradients(torch, theirs, packed), [normal(length, batch, 2), lengths])
    assert len(compiled.programs) == (2 if ours.weight_ih_l0.device == "cpu" else 3)  # one for each shape on a GPU


def test_what_is_in_the_padding_does_not_matter():
    layer, x, lengths = nn.LSTM(2, 3, bidirectional=True), normal(4, 2, 2), tg.tensor([2, 4])
    run, spoiled = with_gradients(tg, layer, packed), x.copy()
    spoiled[2:, 0] = np.nan
    for a, b in zip(*[run(tg.tensor(each, requires_grad=True), lengths) for each in (x, spoiled)]):
        assert a.tolist() == b.tolist()


@pytest.mark.parametrize("name", ["lstm cell", "packed lstm", "grouped queries", "transformer"])
def test_vmap_is_a_loop(name):
    make, call, arrays = CASES[name]
    module = make(nn).double()
    examples = [arrays, [2 * x if x.dtype.kind == "f" else x[::-1] for x in arrays]]

    def run(*tensors):
        return leaves(call(nn, module, *tensors))

    mapped = tg.vmap(run)(*[tg.tensor(np.stack(pair)) for pair in zip(*examples)])
    for i, example in enumerate(examples):
        for a, b in zip(mapped, run(*map(tg.tensor, example)), strict=True):
            assert_allclose(a[i].numpy(), b.numpy(), 1e-9, 1e-12)


def test_a_transformer_starts_as_pytorchs_does():
    torch.manual_seed(0)
    ours, theirs = (each.Transformer(64, 4, 2, 2, 256) for each in (nn, torch.nn))
    assert list(dict(ours.named_modules())) == list(dict(theirs.named_modules()))
    for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_allclose((a**2).mean().item(), (b**2).mean().item(), rtol=0.5)


@pytest.mark.parametrize("weights", [nn.ParameterList([[1.0]]), nn.ParameterDict({"0": [1.0]})])
def test_functional_call_reaches_into_containers_of_parameters(weights):
    class Sum(nn.Module):
        def forward(self, x):
            values = self.weights.values() if isinstance(weights, nn.ParameterDict) else self.weights
            return sum((weight * x).sum() for weight in values)

    model = Sum()
    model.weights = weights.to(tg.zeros(1).device)
    slopes = tg.grad(lambda state: nn.functional_call(model, state, 3.0))(model.state_dict())
    assert slopes["weights.0"].tolist() == [3.0]


def test_paths_lead_to_modules_parameters_and_buffers():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Sequential(nn.Linear(2, 2)))
    model.again, model.scale = [model[0]], nn.Parameter(1.0)
    assert model.get_submodule("") is model and model.get_submodule("again.0") is model[0]
    assert model.get_parameter("1.0.bias") is model[1][0].bias
    assert model.get_buffer("0.running_mean") is model[0].running_mean
    assert list(dict(model.named_parameters("net", recurse=False))) == ["net.scale"]
    with pytest.raises(AttributeError, match=r"no parameter at '1\.bias'.*'1\.0\.bias'"):
        model.get_parameter("1.bias")


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([2, 3], "enforce_sorted=False"), ([2, 0], "below 1"), ([4, 1], "exceeds"), ([3, 2, 1], r"\(batch,\)")],
)
def test_bad_lengths_are_named(lengths, message, mode):
    with pytest.raises(ValueError, match=message):
        mode(lambda x, lengths: nn.GRU(1, 1)(rnn.pack_padded_sequence(x, lengths))[1])(
            tg.ones((3, 2, 1)), tg.tensor(lengths)
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.GRUCell(3, 4)(tg.ones((5, 2, 3))), "nn.GRU for a whole sequence"),
        (lambda: nn.GRUCell(3, 4)(tg.ones((2, 3)), tg.ones((1, 2, 4))), "no axis for layers"),
        (lambda: nn.LSTMCell(3, 4)(tg.ones((2, 3)), tg.ones((2, 4))), "pair"),
        (lambda: nn.GRU(3, 4, proj_size=2), "for an LSTM"),
        (lambda: nn.GRU(3, 4)(rnn.pack_sequence([[1, 2], [3]])), "embed ids"),
        (lambda: rnn.pad_sequence([tg.ones((2, 3)), tg.ones((2, 4))]), "sequence 1 has shape"),
        (lambda: rnn.pad_packed_sequence(rnn.pack_sequence([[1, 2]]), total_length=1), "total_length is below"),
        (lambda: rnn.pad_sequence([[1, 2], [3]], padding_value=-np.inf), "cannot hold"),
        (lambda: nn.Linear(1, 1)(rnn.pack_sequence([tg.ones((2, 1))])), "pad_packed_sequence first"),
        (lambda: rnn.PackedSequence(tg.ones(4), [2, 1]), "adds up"),
        (lambda: rnn.pack_sequence([[1, 2]]).data.__setitem__(0, 3), "write"),
        (lambda: grouped(nn, None, tg.ones((3, 1, 1)), tg.ones((2, 1, 1)), tg.ones((2, 1, 1))), "multiple"),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation=nn.GELU), "unknown activation"),
        (lambda: nn.ParameterList([nn.ReLU()]), "ModuleList"),
        (lambda: nn.ParameterDict({"a.b": tg.ones(1)}), "cannot be a key"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()
