"""`DataLoader`."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn

F = nn.functional


def test_a_loader_shuffles_by_its_seed_or_by_the_global_one():
    def passes(**options):
        loader = nn.DataLoader(np.arange(10), 4, shuffle=True, **options)
        return [[i for batch in loader for i in batch.tolist()] for _ in range(2)]

    first, second = passes(seed=0)
    assert first != second and sorted(first) == sorted(second) == list(range(10))
    assert passes(seed=0) == [first, second] != passes(seed=1)
    assert passes(seed=0, drop_last=True) == [first[:8], second[:8]]
    unseeded = passes()
    tg.manual_seed(0)
    assert passes() == unseeded != passes()


class Noisy:
    reads = 0

    def __len__(self):
        return 5

    def __getitem__(self, i):
        self.reads += 1
        return np.full(2, float(i)), tg.full(2, -float(i))


def test_a_dataset_is_read_anew_in_each_pass():
    loader = nn.DataLoader(dataset := Noisy(), batch_size=2)
    x, y = next(iter(loader))
    assert x.tolist() == (-y).tolist() == [[0, 0], [1, 1]]
    nn.fit(nn.Linear(2, 2), loader, loss=F.mse_loss, epochs=2, jit=False)
    assert dataset.reads == 12
    with pytest.raises(ValueError, match=r"single examples; pass nn\.DataLoader"):
        nn.fit(nn.Linear(2, 2), dataset, loss=F.mse_loss, epochs=1, batch_size=2)


def test_a_loaders_dataset_has_one_item_for_each_row():
    for data in (([1.0, 2.0, 3.0], [4, 5, 6]), nn.TensorDataset([1.0, 2.0, 3.0], [4, 5, 6])):
        loader = nn.DataLoader(data, 2)
        assert len(loader.dataset) == 3 and loader.dataset[1] == (2, 5)
        assert [y.tolist() for _, y in loader] == [[4, 5], [6]]
