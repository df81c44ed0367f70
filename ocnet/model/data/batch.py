"""Collation of packed samples into padded tensors, by indexing on the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ocnet.arrays import IntArray
from ocnet.model.data.bucketing import compute_bucket_size, plan_sorted_batches
from ocnet.model.data.paths import compute_path_codes
from ocnet.model.examples import Examples
from ocnet.model.samples import ATOM_FIELDS, SAMPLE_FIELDS


class Batch(NamedTuple):
    """The fields of `Samples` and `Examples`, with shape (rows, …) or (rows, atoms, …). Element 0 is padding."""

    elements: Tensor
    parts: Tensor
    positions_angstrom: Tensor
    atom_types: Tensor
    atom_values: Tensor
    paths: Tensor  # (rows, atoms, atoms), or (rows, 0, 0) for an encoder without bond inputs
    molecule_values: Tensor
    features: Tensor
    targets: Tensor
    weights: Tensor
    bounds: Tensor

    def take(self, rows: slice) -> Batch:
        """Return the samples in `rows`."""
        return Batch(*(tensor[rows] for tensor in self))

    def mask_inputs(self, row_mask: Tensor, *names: str) -> Batch:
        """Return a copy in which the fields `names` are NaN wherever `row_mask` is true."""
        tensors: dict[str, Tensor] = {name: getattr(self, name) for name in names}
        return self._replace(
            **{
                name: tensor.masked_fill(row_mask.view(-1, *[1] * (tensor.ndim - 1)), torch.nan)
                for name, tensor in tensors.items()
            }
        )


class Collator:
    """Holds `examples` on `device` and builds batches from them. With `bonds`, it precomputes their path codes."""

    def __init__(self, examples: Examples, device: torch.device, *, bonds: bool) -> None:
        samples = examples.samples
        self.device = device
        self.atom_counts = counts = samples.atom_counts.astype(np.int64)
        targets = np.empty((len(samples), 0)) if examples.targets is None else examples.targets
        weights = np.ones_like(targets) if examples.weights is None else examples.weights
        bounds = np.zeros(targets.shape, np.int8) if examples.bounds is None else examples.bounds
        by_sample = {name: getattr(samples, name) for name in SAMPLE_FIELDS}
        by_sample |= {"targets": targets, "weights": weights, "bounds": bounds}
        self._by_sample = {name: self._to_tensor(array) for name, array in by_sample.items()}
        self._by_atom = {name: self._to_tensor(getattr(samples, name)) for name in ATOM_FIELDS}

        self._paths = None
        pair_offsets = np.zeros_like(counts)
        if bonds:
            order = np.argsort(-counts, kind="stable")
            pair_offsets[order] = np.cumsum(counts[order] ** 2) - counts[order] ** 2
            # The cost of `take` is linear in its source, so the samples are split in two levels.
            groups = (samples.take(rows) for rows in plan_sorted_batches(counts, 2**23))
            max_pair_count = 2**17 if device.type == "cpu" else 2**23
            self._paths = torch.cat(
                [
                    compute_path_codes(group.take(rows), device)
                    for group in groups
                    for rows in plan_sorted_batches(group.atom_counts, max_pair_count)
                ]
            )
        self._layout = self._to_tensor(np.stack([counts, np.cumsum(counts) - counts, pair_offsets]))

    def iter_batches(self, plan: list[IntArray]) -> Iterator[Batch]:
        """Yield one batch for each array of row indices in `plan`.

        On a GPU, batches are padded to their bucket size so that there are few distinct shapes.
        """
        counts = self.atom_counts if self.device.type == "cpu" else compute_bucket_size(self.atom_counts)
        device_plan = self._to_tensor(np.concatenate(plan)).split([len(rows) for rows in plan])
        for rows, device_rows in zip(plan, device_plan, strict=True):
            yield self._collate(device_rows, int(counts[rows].max()))

    def _collate(self, rows: Tensor, padded_length: int) -> Batch:
        atom_count, atom_offset, pair_offset = self._layout[:, rows, None]
        slots = torch.arange(padded_length, device=self.device)
        # Padding repeats the last atom, which has no effect once its element is set to 0.
        local_atoms = slots.minimum(atom_count - 1)
        packed_atoms = atom_offset + local_atoms
        tensors = {name: tensor[packed_atoms] for name, tensor in self._by_atom.items()}
        tensors |= {name: tensor[rows] for name, tensor in self._by_sample.items()}
        tensors["elements"] *= slots < atom_count
        if self._paths is None:
            return Batch(paths=rows.new_empty(len(rows), 0, 0), **tensors)
        packed_pairs = (pair_offset + local_atoms * atom_count)[:, :, None] + local_atoms[:, None]
        return Batch(paths=self._paths[packed_pairs], **tensors)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)
