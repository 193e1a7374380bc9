"""One program serves many lengths, with eager code's results, and with the bits of a program for one shape."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import nn, optim
from tapegrad.autograd import trees
from tapegrad.backends.compiler.cpu import target
from tapegrad.backends.compiler.cpu.resizing import general_kernels, resizable
from tapegrad.nn import functional as F

LENGTHS = [11, 14, 19, 12, 37, 13, 70, 21]


def data(*shape):
    return tg.Tensor(np.random.default_rng(shape).normal(size=shape))


def numbers(result):
    return [tg.asarray(x).numpy() for x in trees.leaves(result)]


def check(function, arguments=lambda n: [data(n, 3)], most_programs=2, lengths=LENGTHS):
    """Gives the compiled function."""
    compiled = tg.jit(function)

    def run(f, n):
        tg.manual_seed(n)
        np.random.seed(n)
        return numbers(f(*arguments(n)))

    for n in lengths:
        for ours, theirs in zip(found := run(compiled, n), run(function, n), strict=True):
            assert_allclose(ours, theirs, 1e-9, 1e-12, strict=True)
    for ours, fixed in zip(found, run(tg.jit(function), lengths[-1]), strict=True):
        assert_array_equal(ours, fixed)
    assert len(compiled.programs) <= most_programs
    return compiled


@pytest.fixture
def compilations(monkeypatch):
    """Gains an item for each module that goes to LLVM, or comes from the disk."""
    made, start = [], target.Library.__init__
    monkeypatch.setattr(target.Library, "__init__", lambda *args, **kw: made.append(1) or start(*args, **kw))
    return made


def summed_in_a_loop(x):
    total, path = 0.0, []
    for t in range(len(x)):
        total = np.tanh(total + x[t]) if x[t, 0] > 0 else total - x[t]
        path.append(total)
    return np.stack(path).mean()


def written_backwards(x):
    out = tg.zeros((len(x) + 1, 3))
    for t, row in zip(range(len(x) - 1, -1, -1), x):
        out[t] = 0.5 * out[t + 1] + row
    return (out[:-1] ** 2).sum() / len(x)


def discounted(x):
    total, out = 0.0, tg.zeros(x.shape)
    for t in reversed(range(len(x))):
        out[t] = total = x[t] + 0.9 * total
    return (out * x).sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x - x.mean(0)).std() + x.var(ddof=1),
        lambda x: (x**2).sum() / x.shape[0] + x.size**0.5,
        lambda x: (x[1:] - x[:-1]).square().sum() + x[-1, 0] + x[::2].sum() + x[: len(x) // 2].sum(),
        lambda x: tg.softmax(x @ x.T + np.triu(np.full((len(x), len(x)), -np.inf), 1), -1).square().sum(),
        lambda x: (x * np.sin(np.arange(len(x)))[:, None] * np.linspace(0, 1, len(x))[:, None]).sum(),
        lambda x: tg.concatenate([x, x[:2], tg.ones((len(x), 3))]).reshape(-1).cumsum().sin().sum(),
        lambda x: x[x[:, 0] > 0].exp().mean(),
        lambda x: (F.dropout(x, 0.5) + tg.randn(*x.shape)).square().mean(),
        summed_in_a_loop,
        written_backwards,
        discounted,
        lambda x: sum((row if np.random.rand() < 0.5 else row**2) * np.random.randn(3) for row in x).sum(),
        lambda x: F.cross_entropy(x @ x.T, tg.arange(len(x))),
        lambda x: sum(abs(a - b).sum() for a, b in itertools.pairwise(x)),
        lambda x: sum(i * x[t, 0] ** 2 for i, t in enumerate(range(2, len(x)))),
        lambda x: np.median(x[:, 0]) + tg.sort(x[:, 1])[-3:].sum() + x[tg.randperm(len(x))][:5].sum(),
    ],
)
def test_many_lengths_take_few_programs(function):
    assert "built in" not in str(check(tg.value_and_grad(function), most_programs=4).explain())


@pytest.mark.parametrize("bounds", [(20, 0, 1), (0, 20, -1), (3, 0, 1)])
def test_a_range_of_lengths_may_be_empty_or_short_inside_zip_and_reversed(bounds):
    start, less, step = bounds

    def f(x):
        rows = iter(x)
        total = sum(i * row for i, row in zip(range(start, len(x) - less, step), rows)) + next(rows, x[0])
        for i in reversed(range(start, len(x) - less, step)):
            total = 0.5 * total + i
        return total

    check(f, most_programs=6, lengths=[11, 14, 19, 24, 37, 4])


def test_a_number_made_from_a_length_is_built_in_without_the_length():
    def f(x):
        return tg.ones(len(x)).sum() * [1, 2, 3, 4][len(x) % 4]

    assert "a number made from it is built in" in str(check(f, lengths=[11, 14, 18, 22, 26]).explain())


def test_two_lengths_change_apart():
    check(lambda a, b: (a @ b.T).mean(1), lambda n: [data(n, 3), data(100 - n, 3)])


def test_lengths_that_have_been_equal_may_part():
    f = tg.jit(lambda a, b: a.sum() * b.mean())
    for n, m in [(10, 10), (12, 12), (14, 14), (14, 20), (30, 11), (15, 15)]:
        assert_allclose(f(data(n), data(m)).item(), data(n).sum().item() * data(m).mean().item())
    assert len(f.programs) == 3


def test_lengths_of_0_and_1_have_their_own_meaning():
    check(lambda a, b: (a + b).sum(), lambda n: [data(n, 3), data(n if n % 2 else 1, 3)], 6, [*LENGTHS, 1, 0, 2, 3])


def test_a_length_is_an_int_to_python(capsys):
    counted = []

    def f(x):
        counted.append(len(x))
        print(f"{len(x):3} rows", x.shape)
        return x.sum() if len(x) > 15 else x.max(), len(x) % 4, isinstance(len(x), int)

    compiled = tg.jit(f)
    found = [compiled(data(n, 3)) for n in LENGTHS]
    text = capsys.readouterr().out
    assert counted == LENGTHS and {type(x) for x in counted} == {int} and len(compiled.programs) == 3
    assert_allclose(numbers(found), numbers([f(data(n, 3)) for n in LENGTHS]))
    assert text == capsys.readouterr().out


def test_explain_says_which_lengths_may_differ_and_which_line_needs_one():
    text = str(check(lambda x: x.mean(0)).explain())
    assert "n0 is axis 0 of argument 0, which may differ on each call" in text and "[n0, 3]" in text

    def needy(x):
        return x.sum() * len([0] * len(x))

    text = str(check(needy, most_programs=3, lengths=LENGTHS[:3]).explain())
    assert "n0 is axis 0 of argument 0, but is built in" in text and "test_changing_lengths.py" in text


def test_errors_show_the_lengths_of_their_call():
    f = tg.jit(lambda x, y, i: (x + y)[i].sum())
    for n in LENGTHS:
        f(data(n), data(n), tg.tensor([0, 1]))
    with pytest.raises(IndexError, match=r"40.* 25|25.* 40"):
        f(data(25), data(25), tg.tensor([0, 40]))
    with pytest.raises(ValueError, match=r"\(25,\).*\(26,\)"):
        f(data(25), data(26), tg.tensor([0, 1]))
    assert_allclose(f(data(50), data(50), tg.tensor([0, 40])).item(), 2 * data(50)[[0, 40]].sum().item())


def test_a_bad_label_is_told_of_this_calls_classes():
    f = tg.jit(lambda x, labels: F.cross_entropy(x, labels))
    for n in LENGTHS:
        f(data(2, n), tg.tensor([0, 1]))
    with pytest.raises(IndexError, match="label 30 is out of range for logits with 25 classes"):
        f(data(2, 25), tg.tensor([0, 30]))


def test_backward_outside_uses_the_lengths_of_its_own_call():
    weight = data(3, 3).requires_grad_()

    def loss(x):
        return (x @ weight).tanh()[1:].mean(0).square().sum()

    compiled = tg.jit(loss)
    grads = [tg.autograd.grad(sum(f(data(n, 3)) * n for n in LENGTHS), weight)[0].numpy() for f in (compiled, loss)]
    assert_allclose(*grads)
    assert len(compiled.programs) == 2


def test_an_op_of_the_users_gets_each_calls_lengths():
    doubled = tg.primitive(lambda x: 2 * x, lambda g, out, x: 2 * g)
    check(tg.grad(lambda x: doubled(x.sin()).square().mean()), lengths=LENGTHS[:4], most_programs=4)


def test_a_function_with_no_source_is_right_too():
    names = {}
    exec("def f(x): return x.sum() * {11: 1, 14: 2}.get(len(x), 3) + len(str(x.shape[0] * 8))", names)
    check(names["f"], most_programs=5, lengths=LENGTHS[:5])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.conv, self.norm = nn.Embedding(9, 8), nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8)
        self.gru, self.head = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 9)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)

    def forward(self, tokens):
        x = self.gru(self.norm(self.conv(self.embedding(tokens).swapaxes(1, 2))).swapaxes(1, 2))[0]
        return self.head(x + self.attention(x, x, x, need_weights=False)[0])


def training(wrap):
    tg.manual_seed(0)
    model = Tagger().double()
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def step(tokens):
        optimizer.zero_grad()
        F.cross_entropy(model(tokens[:, :-1]).reshape(-1, 9), tokens[:, 1:].reshape(-1)).backward()
        optimizer.step()

    step = wrap(step)
    for n in LENGTHS:
        step(np.random.default_rng(n).integers(0, 9, (9 + n % 7, n)))
    return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()]), step


def test_training_is_eager_codes_and_does_not_depend_on_which_shapes_came_before():
    weights, step = training(tg.jit)
    assert_allclose(weights, training(lambda f: f)[0], 1e-7, 1e-10)
    assert_array_equal(weights, training(lambda f: lambda x: tg.jit(f)(x))[0])
    assert len(step.programs) <= 4 and "built in" not in str(step.explain())


def test_generating_tokens_takes_few_programs():
    model = Tagger().eval()
    best = tg.jit(lambda tokens: model(tokens)[:, -1].argmax(-1, keepdims=True))
    tokens = tg.tensor([[1, 2, 3]])
    with tg.no_grad():
        for _ in range(24):
            found = best(tokens)
            assert found.item() == best.__wrapped__(tokens).item()
            tokens = tg.concatenate([tokens, found], 1)
    assert len(best.programs) <= 4


def test_later_lengths_compile_nothing_until_one_keeps_coming(compilations, monkeypatch):
    monkeypatch.setattr(resizable, "CYCLES_FOR_A_KERNEL", 50_000)
    f = tg.jit(lambda x: x.sin().sum(0))
    for n in range(100, 104):
        f(data(n, 3))
    compilations.clear()
    first = [f(data(n, 3)).numpy() for n in range(104, 120)][-1]
    assert not compilations
    for _ in range(100):
        assert_array_equal(f(data(119, 3)).numpy(), first)
    assert len(compilations) == 1


def test_a_short_last_batch_leaves_the_full_ones_their_own_program():
    f = tg.jit(lambda x: x.sin().sum(0))
    for n in [64, 64, 23, 64, 64]:
        f(data(n, 3))
    assert "n0" not in str(f.explain()) and len(f.programs) == 2


def test_memory_is_flat_over_10_000_shapes(monkeypatch):
    """Both caches fill and empty many times, so their peaks are compared."""
    monkeypatch.setattr(resizable, "MOST_BYTES", 1 << 20)
    monkeypatch.setattr(general_kernels, "_MOST_REMEMBERED", 256)
    f, x = tg.jit(lambda x: (x - x.mean()).max()), np.random.default_rng(0).normal(size=(120, 120))

    def peak_over(rows):
        gc.collect()
        tracemalloc.reset_peak()
        for n in rows:
            for m in range(20, 120):
                f(x[:n, :m])
        return tracemalloc.get_traced_memory()[1]

    peak_over(range(20, 90))
    tracemalloc.start()
    try:
        assert abs(peak_over(range(90, 100)) - peak_over(range(100, 120))) < 1 << 19
    finally:
        tracemalloc.stop()
    assert len(f.programs) <= 3


def test_shapes_that_keep_coming_back_get_room(monkeypatch):
    monkeypatch.setattr(resizable, "MOST_BYTES", 1 << 17)
    f, lengths = tg.jit(lambda x: (x - x.mean()).max()), range(100, 200)
    for n in lengths:
        f(data(n))
    known = f.programs[0].executable.known
    assert len(known) < 50
    for n in [*lengths, *lengths]:
        f(data(n))
    assert {(n,) for n in lengths[1:]} <= known.keys()


class TestAFunctionThatKeepsCompiling:
    def test_runs_as_eager_code_with_each_effect_once(self):
        log, numbers = [], np.random.default_rng(0)

        def f(x):
            log.append((len(x), numbers.random()))
            return x[list(range(len(x)))[-2]]

        compiled, lengths = tg.jit(f), range(10, 60)
        with pytest.warns(UserWarning, match="some calls will run as eager code"):
            assert [compiled(data(n)).item() for n in lengths] == [data(n)[-2].item() for n in lengths]
        assert log == list(zip(lengths, np.random.default_rng(0).random(50))) and len(compiled.programs) <= 10

    def test_gets_a_program_again_when_eager_calls_have_cost_as_much(self):
        f = tg.jit(lambda x: x[list(range(len(x)))[-2]])
        with pytest.warns(UserWarning, match="eager code"):
            for n in range(10, 30):
                f(data(n))
        before, x = len(f.programs), data(30)
        for _ in range(f.programs[0].eager_calls_to_repay() + 1):
            f(x)
        assert len(f.programs) == before + 1
