"""A check is skipped when the range of the integers is known. No bad index may get through that way."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.backends.compiler.cuda import launches


@pytest.fixture(autouse=True)
def _few_threads(gpu, monkeypatch):
    monkeypatch.setattr(launches, "THREADS", 4)


def assigned(index):
    index[2] = 9
    return index


def added(index):
    index += 7
    return index


def assigned_through_a_view(index):
    index[1:][1] = 9
    return index


def written_by_compiled_code(index):
    tg.jit(lambda index: index.__iadd__(7))(index)
    return index


def other_array(index):
    return tg.tensor([0, 1, 9], device="cuda")


def gathered(index):
    return tg.tensor([0, 1, 9, 2], device="cuda")[index]


def wrapped_by_a_cast(index):
    return tg.tensor([0, 1, -247], device="cuda").astype("uint8").astype("int64")


def joined(index):
    return tg.concatenate([index[:2], tg.tensor([9], device="cuda")])


def joined_to_a_computed_one(index):
    return tg.concatenate([index[:2], index[2:] + 7])


def drawn(index):
    return tg.randint(9, 10, (3,), device="cuda")


CHANGES = [assigned, added, assigned_through_a_view, written_by_compiled_code, other_array, gathered, wrapped_by_a_cast]
CHANGES += [joined, joined_to_a_computed_one, drawn]


@pytest.mark.parametrize("change", CHANGES)
def test_an_index_that_has_gone_bad_raises(mode, change):
    table, index = tg.tensor(np.arange(9.0), device="cuda"), tg.tensor([0, 1, 2], device="cuda")
    pick = mode(lambda index: table[index])
    assert [pick(index).tolist() for _ in range(3)] == [[0, 1, 2]] * 3
    index = change(index)
    for _ in range(3):
        with pytest.raises(IndexError, match="index 9 is out of bounds"):
            pick(index)


def test_a_compiled_function_that_moves_its_own_index_on_raises_at_the_end():
    table, index = tg.tensor(np.arange(4.0), device="cuda"), tg.tensor([0], device="cuda")
    read, advance = tg.jit(lambda: table[index]), tg.jit(lambda: index.__iadd__(1))
    for position in range(4):
        assert [read().item() for _ in range(3)] == [position] * 3
        advance()
    with pytest.raises(IndexError, match="index 4"):
        read()


@pytest.mark.parametrize(
    ("place", "good", "bad"),
    [(lambda i: 2 * i + 1, 3, 4), (lambda i: tg.where(i > 5, i + 3, i), 5, 6), (lambda i: i.cumsum(0), 4, 5)],
)
def test_arithmetic_on_an_index_is_followed(place, good, bad):
    table = tg.tensor(np.arange(9.0), device="cuda")
    pick = tg.jit(lambda i: table[place(i)])
    assert pick(np.array([good] * 2)).tolist() == place(tg.tensor([good] * 2)).tolist()
    with pytest.raises(IndexError):
        pick(np.array([bad] * 2))


def test_an_index_that_a_loop_carries_is_checked():
    table = tg.tensor(np.arange(9.0), device="cuda")
    walk = tg.jit(lambda i: tg.scan(lambda i, _: (i + 1, table[i]), i, length=40)[1])
    with pytest.raises(IndexError, match="index 9"):
        walk(tg.tensor([0], device="cuda"))


def test_labels_to_ignore_pass_and_others_do_not(mode):
    logits, loss = tg.zeros(3, 4, device="cuda"), mode(nn.functional.cross_entropy)
    for labels in ([0, 1, 3], [0, -100, 3]):
        assert loss(logits, tg.tensor(labels, device="cuda")).item() == pytest.approx(np.log(4))
    with pytest.raises(IndexError, match="label -1 "):
        loss(logits, tg.tensor([-100, -1, 3], device="cuda"))


def test_whole_labels_that_become_floats_are_checked():
    logits = tg.zeros(3, device="cuda")
    loss = tg.jit(lambda labels: nn.functional.binary_cross_entropy_with_logits(logits, labels.astype("float64")))
    assert loss(np.array([0, 1, 1])).item() == pytest.approx(np.log(2))
    with pytest.raises(ValueError, match=r"2\.0"):
        loss(np.array([0, 2, 1]))


def test_the_order_of_a_longer_axis_is_checked():
    table, pick = tg.zeros(3, device="cuda"), tg.jit(lambda x, axis: table[x.argsort(axis)])
    assert pick(np.zeros((3, 4)), 0).shape == (3, 4)
    with pytest.raises(IndexError, match="index 3"):
        pick(np.zeros((3, 4)), -1)
