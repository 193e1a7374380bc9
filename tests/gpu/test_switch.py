"""Choosing the device, and moving between devices."""

import copy
import sys
import weakref

import numpy as np
import pytest
from gpu import standin

import tapegrad as tg
from tapegrad import Tensor, backends, nn, optim
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS


def test_the_switch_places_new_tensors_and_layers(gpu):
    with backends.using("cupy"):
        made = [Tensor([1.0]), Tensor(2.0), tg.zeros(2), tg.randn(2), tg.arange(3), nn.Linear(2, 2).weight]
        assert {x.device for x in made} == {"cuda"}
        assert Tensor([1.0], device="cpu").device == "cpu"
    assert Tensor([1.0]).device == "cpu"
    backends.use("auto")
    assert (backends.current(), backends.available()) == ("cupy", ["numpy", "cupy"])


def test_gradients_flow_back_through_a_move(gpu, mode):
    def run(x):
        y = x.to("cuda") * 3
        (y.to("cpu") ** 2).sum().backward()
        return y

    x = Tensor([1.0, 2.0], requires_grad=True)
    y = mode(run)(x)
    assert (y.device, x.grad.device, x.grad.tolist()) == ("cuda", "cpu", [18, 36])


def test_gradients_flow_back_through_a_move_after_its_vmap_is_over(gpu):
    x = Tensor([[1.0], [2.0]], requires_grad=True)
    (tg.vmap(lambda row: (row.to("cuda") ** 2).to("cpu"))(x) * [[1], [10]]).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [[2], [40]])


def test_a_backward_hook_leaves_each_gradient_on_the_device_of_its_input(gpu):
    class Split(nn.Module):
        def forward(self, a, b, unused):
            return 2 * a, 3 * b

    module, inputs = Split(), [Tensor([1.0], requires_grad=True, device=x) for x in ("cpu", "cuda", "cuda")]
    module.register_full_backward_hook(lambda *_: None)
    a, b = module(*inputs)
    (a + b.to("cpu")).backward()
    assert [(x.grad.device, x.grad.item()) for x in inputs] == [("cpu", 2), ("cuda", 3), ("cuda", 0)]


def test_plain_data_and_numbers_move_as_needed(gpu, mode):
    def run(x, array, number):
        return array * x, x - array, array[::-1] @ x, number * x, [1, 2] + x, np.float64(2) < x, x[np.array([1])]  # noqa: RUF005

    results = mode(run)(Tensor([1.0, 3.0], device="cuda"), np.array([2.0, 4.0]), 0.5)
    assert {x.device for x in results} == {"cuda"}
    assert [x.tolist() for x in results] == [[2, 12], [-1, -1], 10, [0.5, 1.5], [2, 5], [False, True], [3]]


def test_mixing_devices_names_both(gpu, mode):
    with pytest.raises(RuntimeError, match=r"add: operand 0 is on cpu but operand 1 is on cuda.*\.to\('cuda'\)"):
        mode(lambda a, b: a + b)(Tensor([1.0]), Tensor([1.0], device="cuda"))


def test_one_jitted_function_serves_both_devices(gpu):
    double = tg.jit(lambda x: x * 2)
    for shape in ((), (2,)):
        for device in ("cpu", "cuda", "cpu", "cuda"):
            result = double(tg.ones(shape, device=device))
            assert (result.device, result.sum().item()) == (device, 2 * result.size)


def test_a_tensor_on_the_gpu_prints_converts_and_copies(gpu):
    x = Tensor([1.5, 2.0], device="cuda")
    assert repr(x) == "Tensor([1.5, 2. ], device='cuda')"
    assert (np.asarray(x).tolist(), f"{x.sum():.1f}", copy.deepcopy(x).device) == ([1.5, 2.0], "3.5", "cuda")


def test_optimizer_state_follows_its_parameters(gpu, mode):
    def train(devices):
        tg.manual_seed(0)
        model = nn.Linear(3, 2)
        optimizer = optim.Adam(model.parameters(), lr=0.1)

        @mode
        def step(x):
            optimizer.zero_grad()
            (model(x) ** 2).sum().backward()
            optimizer.step()

        for device in devices:
            model.to(device)
            step(np.ones((4, 3)))
            assert {x.device for x in optimizer.state[model.weight].values()} == {device}
        return model.weight.numpy()

    np.testing.assert_allclose(train(["cpu", "cuda", "cuda", "cpu", "cuda"]), train(["cpu"] * 5), 1e-4, 1e-6)


def test_dlpack_works_both_ways_and_shares_no_memory(gpu):
    import cupy

    x = Tensor([1.0, 2.0], device="cuda")
    theirs = cupy.from_dlpack(x)
    ours = tg.from_dlpack(theirs)
    theirs += 1
    assert (ours.device, ours.tolist(), x.tolist(), theirs.get().tolist()) == ("cuda", [1, 2], [1, 2], [2, 3])
    assert np.from_dlpack(x.to("cpu")).tolist() == [1, 2]
    with backends.using("cupy"):
        assert tg.from_dlpack(np.ones(2)).device == "cpu"


def test_a_lender_may_free_its_memory_as_soon_as_it_is_copied(device):
    memory = np.array([1.0, 2.0])
    device.shared.append(memory)

    class Temporary:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            capsule = standin.arrays.Capsule(memory)
            weakref.finalize(capsule, memory.fill, np.nan)
            return capsule

    assert tg.from_dlpack(Temporary()).tolist() == [1, 2]
    assert np.isnan(memory).all()


@pytest.mark.parametrize(
    "use",
    [
        lambda x, buffer: Tensor(buffer, device="cuda"),
        lambda x, buffer: Tensor(buffer, copy=False, device="cpu").to("cuda"),
        lambda x, buffer: x * 0 + buffer,
        lambda x, buffer: x[buffer],
    ],
)
def test_pinned_memory_may_be_refilled_at_once(device, mode, use):
    x, buffer, use = tg.arange(4, device="cuda"), np.zeros(4, int), mode(use)
    device.shared.append(buffer)
    results = []
    for values in ([0, 1, 2, 3], [3, 2, 1, 0], [1, 1, 2, 2]):
        buffer[:] = values
        results.append(use(x, buffer))
    buffer[:] = 0
    assert [y.tolist() for y in results] == [[0, 1, 2, 3], [3, 2, 1, 0], [1, 1, 2, 2]]


def test_running_out_of_memory_at_any_point_leaves_the_model_usable(device, mode):
    model = nn.MLP([3, 4, 2]).to("cuda")
    optimizer = optim.Adam(model.parameters())

    @mode
    def step(x):
        optimizer.zero_grad()
        loss = (model(x) ** 2).sum()
        loss.backward()
        optimizer.step()
        return loss

    for allowed in range(1000):
        device.allocations_left = allowed
        try:
            step(np.ones((5, 3)))
            break
        except MemoryError as error:
            assert "out of memory" in str(error).lower()
    device.allocations_left = None
    assert 0 < allowed < 999
    assert step(np.ones((5, 3))).item() > step(np.ones((5, 3))).item()
    device.allocations_left = 0
    with pytest.raises(MemoryError, match="out of memory; use a smaller batch"):
        mode(lambda x: x @ x.T)(model[0].weight)


def test_running_out_of_memory_in_a_move_leaves_the_model_whole(device):
    model, device.allocations_left = nn.MLP([3, 4, 2]), 2
    with pytest.raises(MemoryError, match="out of memory"):
        model.to("cuda")
    assert {x.device for x in model.parameters()} == {"cpu"}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({}, r'CuPy is not installed; run pip install "cupy-cuda13x\[ctk\]"'),
        ({"status": 35, "driver": 0}, "there is no NVIDIA driver.*pip install"),
        ({"status": 35, "driver": 11000}, "the NVIDIA driver is older.*pip install"),
        ({"status": 100}, "finds no device.*CUDA_VISIBLE_DEVICES"),
        ({"status": 803}, "error 803"),
        ({"capability": "61"}, r"compute capability 6\.1.*needs 7\.5.*pip install .cupy-cuda12x"),
        ({"missing": ["nvrtc"]}, r"libnvrtc.*pip install .cupy-cuda13x\[ctk\]"),
        ({"missing": ["cublas"]}, r"libcublas.*pip install .cupy-cuda13x\[ctk\]"),
        ({"missing": ["cusolver"]}, r"libcusolver.*pip install .cupy-cuda13x\[ctk\]"),
        ({"allocations_left": 0}, "memory is full.*nvidia-smi"),
    ],
)
def test_a_missing_gpu_is_explained_and_changes_nothing(device, state, message):
    vars(device).update(state)
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(DEVICE_ARRAYS, standin.arrays.ndarray)
        if not state:
            patch.setitem(sys.modules, "cupy", None)
        for ask in (lambda: backends.use("cupy"), lambda: Tensor(1.0).to("cuda"), lambda: nn.Linear(1, 1).to("cuda")):
            with pytest.raises(backends.BackendError, match=message):
                ask()
        assert backends.current() == "numpy"
        backends.use("auto")
        assert (backends.current(), backends.available()) == ("numpy", ["numpy"])


def test_a_users_primitive_gets_numpy_arrays(gpu, mode):
    sinh = tg.primitive(lambda x: np.sinh(np.asarray(x)), lambda g, out, x: g * np.cosh(np.asarray(x)))
    slope = mode(tg.grad(lambda x: sinh(x).sum()))(Tensor([0.0], device="cuda"))
    assert (slope.device, slope.tolist()) == ("cuda", [1])


def test_a_users_primitive_may_have_several_results(gpu, mode):
    parts = tg.primitive(np.frexp, lambda g, out, x: g[0] / 2.0 ** out[1], shape=[(1,), (1,)], dtype=[float, "int32"])
    x = Tensor([12.0], device="cuda")
    assert [(y.device, y.tolist()) for y in mode(parts)(x)] == [("cuda", [0.75]), ("cuda", [4])]
    assert mode(tg.grad(lambda x: parts(x)[0].sum()))(x).tolist() == [1 / 16]


def test_lengths_are_built_in_on_the_gpu_alone(gpu):
    f = tg.jit(lambda x: x.mean())
    for device, programs in [("cpu", 2), ("cuda", 6)]:
        for n in range(10, 14):
            assert f(tg.arange(float(n)).to(device)).item() == (n - 1) / 2
        assert len(f.programs) == programs
