"""PyTorch's spellings, against PyTorch."""

import runpy

import numpy as np
import pytest
from torch_cases import AMBIGUOUS, FAMILIES

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd import trees

_random = np.random.default_rng(0)
FLOATS = [_random.normal(size=shape).astype("float32") for shape in [(3, 4), (3, 4), (4,), (2, 3, 4)]]
OTHERS = [np.array([[0, 2], [1, 2], [0, 1]]), np.array([2, 0, 2, 1]), _random.random((3, 4)) < 0.5]
OTHERS[2][0, :2] = True, False


@pytest.fixture(autouse=True)
def _in_float32():
    tg.set_default_dtype(tg.float32)
    yield
    tg.set_default_dtype(None)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def program(tmp_path):
    """Makes a function that gives a list of the expressions' values. It has a file, as `jit` likes."""

    def write(expressions, library, alias="torch"):
        body = ",\n".join(expressions).replace("torch.", f"{alias}.")
        path = tmp_path / f"program_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(f"import numpy as np\ndef run(x, y, v, b, i, j, m):\n return [{body}]", "utf-8")
        return runpy.run_path(str(path), {alias: library})["run"]

    return write


def inputs(library):
    return [library.tensor(x, requires_grad=True) for x in FLOATS] + [library.tensor(x) for x in OTHERS]


def parts(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def with_gradients(library, run):
    """For each expression its results, and then the gradients of a weighted sum of those."""

    def results(*arguments):
        found = []
        for result in map(parts, run(*arguments)):
            recorded = [z for z in result if z.requires_grad]
            weights = [library.arange(z.numel()).view(z.shape).to(z.dtype) + 1 for z in recorded]
            gradients = recorded and library.autograd.grad(recorded, arguments[:4], weights, allow_unused=True)
            found.append([z.detach() for z in result] + [g for g in gradients if g is not None])
        return found

    return results


def assert_same(expressions, ours, theirs):
    for expression, a, b in zip(expressions, ours, theirs, strict=True):
        assert len(a) == len(b), expression
        for mine, expected in zip(a, b):
            np.testing.assert_allclose(mine.numpy(), expected.numpy(), 2e-4, 2e-5, err_msg=expression, strict=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_values_dtypes_and_gradients_are_pytorchs(family, mode, torch, program):
    expressions = FAMILIES[family]
    ours = mode(with_gradients(tg, program(expressions, tg)))(*inputs(tg))
    assert_same(expressions, ours, with_gradients(torch, program(expressions, torch))(*inputs(torch)))


@pytest.mark.parametrize("family", FAMILIES)
def test_vmap_gives_what_a_loop_does(family, program):
    run = program(FAMILIES[family], tg)
    first = [x.detach() for x in inputs(tg)]
    second = [-x if x.dtype.kind == "f" else ~x if x.dtype == bool else 2 - x for x in first]
    batches = tg.vmap(run)(*map(tg.stack, zip(first, second)))
    expected = [[tg.stack(pair) for pair in zip(parts(a), parts(b))] for a, b in zip(run(*first), run(*second))]
    assert_same(FAMILIES[family], map(parts, batches), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_forward_mode_agrees_with_reverse_mode(family, program):
    run, given = program(FAMILIES[family], tg), [x.detach() for x in inputs(tg)]

    def total(*floats):
        results = trees.leaves(run(*floats, *given[4:]))
        return sum(z.sin().sum() for z in results if z.dtype.kind == "f" and z.requires_grad)

    floats = [x.double() for x in given[:4]] if family != "dtypes" else given[:4]
    gradients = tg.grad(total, (0, 1, 2, 3))(*floats)
    slope = tg.jvp(total, floats, [x.cos() for x in floats])[1]
    assert slope.item() == pytest.approx(sum((g * x.cos()).sum().item() for g, x in zip(gradients, floats)), 1e-4)


@pytest.mark.parametrize("expression", AMBIGUOUS)
def test_an_ambiguous_call_raises_only_where_tapegrad_is_called_torch(expression, mode, program):
    with pytest.raises(TypeError, match="one thing in PyTorch and another here; write"):
        mode(program([expression], tg))(*inputs(tg))
    ours = program([expression], tg, "tg")(*inputs(tg))
    theirs = program([expression.replace("clone", "copy").replace("Tensor", "array")], np, "np")(*FLOATS, *OTHERS)
    for a, b in zip(trees.leaves(ours), trees.leaves(theirs), strict=True):
        assert a is b is None or np.allclose(tg.asarray(a).numpy(), b)


def test_results_whose_shapes_depend_on_values(mode, torch, program):
    expressions = ["x.masked_select(m)", "m.nonzero(as_tuple=False)", "torch.nonzero(m, as_tuple=True)"]
    expressions += ["x[m].float().mean(dim=0) * x[m].size(0)", "x[m[:, 0]].max(dim=1)", "x[m].std(dim=0)"]
    expressions += ["torch.where(m)", "i.unique()", "torch.unique(i, return_inverse=True, return_counts=True)"]
    ours = mode(with_gradients(tg, program(expressions, tg)))(*inputs(tg))
    assert_same(expressions, ours, with_gradients(torch, program(expressions, torch))(*inputs(torch)))


def test_size_is_a_number_and_a_method():
    x = tg.zeros(2, 3)
    assert (x.size, x.size(), x.size(-1), x.size + 1) == (6, (2, 3), 3, 7)
    assert isinstance(x.size(), tg.Size)


def test_size_follows_lengths_that_change_under_jit():
    step = tg.jit(lambda x: x.view(x.size(0), -1).sum(dim=1) * x.size(dim=1))
    for rows in range(3, 12):
        assert step(tg.ones(rows, 2, 2)).tolist() == [8] * rows
    assert len(step.programs) < 5


def test_a_list_that_a_kept_loop_fills_is_joined_without_unrolling():
    @tg.jit
    def run(h):
        states = []
        for _ in range(500):
            h = (h + 1).clamp(max=100)
            states.append(h.unsqueeze(0))
        return tg.cat(states, dim=0), tg.stack(states, dim=1)

    joined, stacked = run(tg.zeros(2))
    assert joined[:, 0].tolist() == stacked[0, :, 1].tolist() == [min(n, 100) for n in range(1, 501)]
    assert "was kept" in str(run.explain())


def test_a_device_is_a_string_with_a_type(mode):
    device = tg.device("cuda:0" if tg.cuda.is_available() else "cpu")
    x = mode(lambda: tg.ones(2).to(device) + tg.ones(2, device=device))()
    assert x.device == device == device.type and x.is_cuda == (device.type == "cuda")
    assert x.cpu().device.type == "cpu"


def test_star_import_leaves_pythons_types_alone():
    assert not {"float", "int", "bool"} & {*tg.__all__}


def test_modes_of_recording(mode):
    def run(x):
        with tg.inference_mode():
            off = (x * 2).requires_grad
        with tg.no_grad(), tg.set_grad_enabled(True):
            on = (x * 2).grad_fn is not None
        with tg.set_grad_enabled(False):
            return off, on, (x * 2).requires_grad, tg.inference_mode()(lambda: x * 2)().requires_grad

    assert mode(run)(tg.ones(2, requires_grad=True)) == (False, True, False, False)
    assert tg.is_grad_enabled()


def test_in_place_methods_update_a_parameter(mode):
    p = tg.nn.Parameter(tg.ones(3))

    def step():
        p.data.mul_(2).add_(tg.ones(3), alpha=-0.5)
        with tg.no_grad():
            p.clamp_(max=2)

    step = mode(step)
    step(), step()
    assert p.tolist() == [2, 2, 2] and p.is_leaf and p.requires_grad


# Random draws


def test_draws_have_the_right_laws(mode):
    def draw():
        weights, n = tg.tensor([1.0, 0.0, 3.0]), 4000
        return [
            (tg.multinomial(weights, n, replacement=True) == 2).float(),
            (weights.expand(n, 3).multinomial(1) == 2).float(),
            tg.multinomial(weights.expand(n, 3), 2)[:, 0].float(),
            tg.normal(1, 2, size=(n,)),
            tg.normal(tg.ones(n), tg.tensor(0.5)),
            tg.bernoulli(tg.full((n,), 0.75)),
            tg.empty(n).uniform_(-1, 3),
            tg.empty(n).normal_(std=0.1),
            tg.empty(n).exponential_(2),
            tg.empty(n).random_(2),
        ]

    laws = [(0.75, 0.433), (0.75, 0.433), (1.5, 0.866), (1, 2), (1, 0.5), (0.75, 0.433), (1, 1.155), (0, 0.1)]
    for x, (mean, std) in zip(mode(draw)(), [*laws, (0.5, 0.5), (0.5, 0.5)], strict=True):
        assert x.dtype == tg.float32
        assert abs(x.mean().item() - mean) < 0.07 * std and x.std().item() == pytest.approx(std, 0.07)


def test_a_generator_has_its_own_stream(mode):
    generator, state = tg.Generator(), tg.get_rng_state()
    draw = mode(lambda: [tg.randn(2, generator=generator), tg.randint(9, (2,), generator=generator)])
    generator.manual_seed(5)
    ours = trees.leaves([draw(), draw()])
    assert tg.get_rng_state() == state
    tg.manual_seed(generator.initial_seed())
    assert tg.initial_seed() == 5
    expected = [x for _ in range(2) for x in (tg.randn(2), tg.randint(high=9, size=(2,)))]
    assert all(tg.allclose(a, b) for a, b in zip(ours, expected, strict=True))


ERRORS = {
    "mm: expected 2 and 2 axes": lambda x: x.mm(x[0]),
    "gather: the index must hold integers": lambda x: x.gather(0, x),
    "gather: .* unsqueeze": lambda x: x.gather(1, x[0].long()),
    "index_add: the source has shape": lambda x: x.index_add(0, tg.arange(2), x[0]),
    "masked_fill: the mask must hold booleans": lambda x: x.masked_fill(x, 0),
    "split: axis 1 has length 3": lambda x: x.split([1, 1], 1),
    "expand: shape": lambda x: x.expand(-1, 2, 3),
    "permute: the tensor has 2 axes": lambda x: x.permute(0),
    "topk: k is 4": lambda x: x.topk(4),
    "sum: got one setting under two names": lambda x: x.sum(dim=0, axis=0),
    "add_: an element .* never changes": lambda x: x[0, 0].add_(1),
    "Tensor: it takes one": lambda x: Tensor([1], "float32"),
    "div_: the result is float32": lambda x: x.long().div_(2),
    "multinomial: a weight must be": lambda x: (-x).multinomial(1),
    "multinomial: it needs 1 or more": lambda x: (0 * x).multinomial(1),
    "multinomial: it needs 3 or more": lambda x: x.tril().multinomial(3),
    "bernoulli: a probability": lambda x: tg.bernoulli(2 * x),
    "normal: std must be": lambda x: tg.normal(x, -x),
    "device: expected": lambda x: tg.device("mps"),
    r"write x = x.unsqueeze\(-1\)": lambda x: x.unsqueeze_(-1),
    "tapegrad has no half": lambda x: tg.half,
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input_is_explained(message, mode):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        mode(ERRORS[message])(Tensor(np.ones((2, 3), "float32")))


@pytest.mark.parametrize("make", [list, np.array, tg.tensor])
def test_split_takes_its_lengths_from_any_vector(make):
    assert [len(part) for part in tg.arange(5.0).split(make([2, 3]))] == [2, 3]
