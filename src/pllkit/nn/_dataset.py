"""A data set that tells which row each item is."""

from typing import Any

import torch.utils.data


class IndexedDataset(torch.utils.data.Dataset[tuple[int, Any]]):
    """Wraps a data set, tensor or list so that item ``i`` is ``(i, dataset[i])``.

    Look masks up by that index in the main process. Stored in the data set they would go stale, since data-loader
    workers hold copies of it. Split or subset the data first and wrap it last, so that the indices match the rows
    of the candidate sets.

    Example:
        >>> loader = torch.utils.data.DataLoader(IndexedDataset(torch.tensor([5.0, 6.0, 7.0])), batch_size=2)
        >>> next(iter(loader))
        [tensor([0, 1]), tensor([5., 6.])]
    """

    def __init__(self, dataset: Any) -> None:
        if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
            raise TypeError(f"dataset must have a length and be indexed by row, got {type(dataset).__name__}.")
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[int, Any]:
        item = self.dataset[index]
        return (index + len(self) if index < 0 else index), item
