"""Datasets, samplers and the joining of examples, in `tapegrad.utils.data`."""

import collections
import types

import numpy as np
import pandas as pd
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.utils import data

Pair = collections.namedtuple("Pair", "left right")
X = np.arange(20.0).reshape(10, 2)


def plain(batch):
    """Values and dtypes, in a form that can be compared between two libraries."""
    if isinstance(batch, dict):
        return {key: plain(part) for key, part in batch.items()}
    if isinstance(batch, (tuple, list)):
        return [getattr(batch, "_fields", None), *map(plain, batch)]
    return (str(batch.dtype).removeprefix("torch."), batch.tolist()) if hasattr(batch, "dtype") else batch


def loaders(torch):
    """A program whose file has the library under the name `torch`."""
    data = torch.utils.data

    class Records(data.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, i):
            views = [torch.tensor(X[i]), torch.tensor(-X[i])]
            return {"views": views, "ids": [i, 1], "pair": Pair(i / 2, i > 2), "name": f"n{i}", "a": np.uint8([i])}

    class Stream(data.IterableDataset):
        def __iter__(self):
            return ((X[i].astype("float32"), i) for i in range(5))

    table = data.TensorDataset(torch.tensor(X), torch.arange(10))
    nested = data.Subset(data.Subset(table, torch.tensor([9, 7, 5, 3])), [2, 0, -1])
    return [
        data.DataLoader(dataset=Records(), batch_size=2),
        data.DataLoader(Records(), None),
        data.DataLoader(Stream(), 2, drop_last=True),
        data.DataLoader(Stream() + Stream(), 3),
        data.DataLoader(nested, 2, pin_memory=False),
        data.DataLoader(nested + table, 4),
        data.DataLoader(table, 2, False, [4, 1, 4]),
        data.DataLoader(table, batch_sampler=[[1], [3, 2]]),
        data.DataLoader(table, None, sampler=data.BatchSampler(data.SequentialSampler(nested), 2, False)),
        data.DataLoader([("a", [1]), ("b", [2, 3])], 2, collate_fn=lambda batch: [len(ids) for _, ids in batch]),
        data.DataLoader([torch.arange(2), torch.arange(2) + 5], 2),
        data.DataLoader(table, 4, collate_fn=lambda batch: data.default_collate(batch)[::-1]),
    ]


def test_batches_are_pytorchs():
    torch = pytest.importorskip("torch")
    ours = types.FunctionType(loaders.__code__, globals() | {"torch": tg})(tg)
    for mine, theirs in zip(ours, loaders(torch), strict=True):
        assert plain(list(mine)) == plain(list(theirs))
        assert isinstance(mine.dataset, data.IterableDataset) or len(mine) == len(theirs)


def test_outside_a_pytorch_program_a_list_of_numbers_is_one_array():
    examples = [{"x": [1.0, 2.0], "both": [X[0], "a"]}] * 3
    (batch,) = data.DataLoader(examples, 3)
    assert batch["x"].shape == batch["both"][0].shape == (3, 2) and batch["both"][1] == ["a"] * 3


def test_rows_keep_their_gradient_and_show_later_writes():
    x, y = tg.ones(4, requires_grad=True), tg.zeros(4)
    table = data.TensorDataset(x, y)
    y += 2
    for dataset in (table, data.ConcatDataset([table])):
        sum((a * b).sum() for a, b in data.DataLoader(dataset, 3)).backward()
    assert x.grad.tolist() == [4] * 4


def test_a_write_to_a_batch_leaves_the_dataset_alone():
    for dataset in (data.TensorDataset(x := tg.ones(2)), data.TensorDataset(y := np.ones(2)), [{0: x}], [{0: y}]):
        for batch in data.DataLoader(dataset):
            batch[0][...] = 0
    assert x.tolist() == y.tolist() == [1, 1]


def test_a_subclass_of_tensor_dataset_is_asked_for_each_example():
    class Doubled(data.TensorDataset):
        def __getitem__(self, i):
            return 2 * self.tensors[0][i]

    assert next(iter(data.DataLoader(data.Subset(Doubled(tg.arange(4)), [3, 1]), 2))).tolist() == [6, 2]


@pytest.mark.parametrize(("lengths", "sizes"), [([7, 0, 3], [7, 0, 3]), ([0.34, 0.33, 0.33], [4, 3, 3]), ([1], [10])])
def test_random_split_deals_each_example_once(lengths, sizes):
    parts, again = ([*map(list, data.random_split(range(10), lengths, tg.Generator().manual_seed(1)))] for _ in "ab")
    dealt = [i for part in parts for i in part]
    assert parts == again and [*map(len, parts)] == sizes and sorted(dealt) == [*range(10)] != dealt


def test_samplers_draw_what_they_say():
    assert sorted(data.RandomSampler(X)) == [*range(10)]
    assert sorted(collections.Counter(data.RandomSampler(X, num_samples=25)).values()) == [2] * 5 + [3] * 5
    assert 1000 < len(set(data.RandomSampler(range(2000), replacement=True))) < 1400
    assert sorted(data.SubsetRandomSampler(pd.Series([7, 2, 5], index=[3, 4, 5]))) == [2, 5, 7]
    counts = np.bincount(list(data.WeightedRandomSampler(tg.tensor([1, 0, 3]), 4000)))
    assert counts[1] == 0 and abs(counts[0] - 1000) < 100
    assert sorted(data.WeightedRandomSampler([1e-3, 0, 3], 2, replacement=False)) == [0, 2]


ORDERS = {
    "shuffle": lambda g: {"shuffle": True, "generator": g},
    "random": lambda g: {"sampler": data.RandomSampler(X, generator=g)},
    "subset": lambda g: {"batch_sampler": data.BatchSampler(data.SubsetRandomSampler(range(9), g), 2, True)},
    "weighted": lambda g: {"sampler": data.WeightedRandomSampler(X[:, 1], 10, generator=g)},
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_a_generator_alone_sets_the_order_and_is_saved(order):
    before = tg.get_rng_state()
    first, second = (data.DataLoader(X, **order(tg.Generator().manual_seed(3))) for _ in "ab")
    passes = plain(list(first))
    second.load_state_dict(first.state_dict())
    assert passes != plain(list(first)) == plain(list(second)) and tg.get_rng_state() == before


def test_fit_takes_a_stream_of_no_length_but_not_a_bare_dataset():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return zip(X, X)

    options = {"loss": nn.MSELoss(), "epochs": 2, "jit": False}
    assert nn.fit(nn.Linear(2, 2), data.DataLoader(Stream(), 4), **options).epochs == 2
    with pytest.raises(ValueError, match="single examples"):
        nn.fit(nn.Linear(2, 2), Stream(), **options)


FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.random_split(X, [5, 4]), "add up to 10"),
        (lambda: data.random_split(X, [1.5, -0.5]), "add up to 10"),
        (lambda: data.Subset(X, X[:, 0] > 3), "got a mask"),
        (lambda: data.TensorDataset(FRAME) + data.TensorDataset(FRAME[["b", "a"]]), "one order"),
        (lambda: data.ConcatDataset([X])[10], "out of range"),
        (lambda: data.WeightedRandomSampler([1, np.inf], 2), "weight 1 is inf"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "2 or more weights"),
        (lambda: data.DataLoader(X, shuffle=True, sampler=[0]), "shuffle and sampler"),
        (lambda: data.DataLoader(X, 2, batch_sampler=[[0]]), "leave out batch_size"),
        (lambda: data.DataLoader(data.IterableDataset(), shuffle=True), "its own order"),
        (lambda: data.DataLoader(X, sampler=data.RandomSampler(X), seed=0), "would not reach"),
        (lambda: data.DataLoader(X, generator=np.random.default_rng()), "tg.Generator"),
        (lambda: data.DataLoader(zip(X, X)), "a zip has no indices"),
        (lambda: data.default_collate([tg.ones(2), tg.ones(3)]), r"shapes \(2,\) and \(3,\).*collate_fn"),
        (lambda: data.default_collate([[1], [2, 3]]), "lengths 1 and 2"),
        (lambda: data.default_collate([{"a": 1}, {"a": 1, "b": 2}]), "keys"),
        (lambda: data.default_collate([(1, None)]), "batch of NoneType"),
        (lambda: data.default_collate([1.0, None]), "cannot make a batch"),
        (lambda: list(data.DataLoader([1], collate_fn=lambda batch: next(iter(())))), "StopIteration"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError, IndexError, RuntimeError), match=message):
        call()
