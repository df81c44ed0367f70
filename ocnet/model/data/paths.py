"""One integer code for each atom pair: its bond type, or the length of its shortest bond path."""

import numpy as np
import torch
from torch import Tensor

from ocnet.model.samples import BOND_TYPE_COUNT, Samples

MAX_PATH_LENGTH = 21
# 0 is an atom with identity, 1 to BOND_TYPES are bonds, and paths of 2 to LONGEST_PATH bonds follow.
UNCONNECTED = BOND_TYPE_COUNT + MAX_PATH_LENGTH
OTHER_MOLECULE = UNCONNECTED + 1
CENTER = OTHER_MOLECULE + 1
PATH_CODE_COUNT = CENTER + 1


def compute_path_codes(samples: Samples, device: torch.device) -> Tensor:
    """Return the (atoms, atoms) code matrices of `samples`, flattened and concatenated on `device`."""
    length = int(samples.atom_counts.max())
    is_atom = np.arange(length) < samples.atom_counts[:, None]
    parts = np.zeros(is_atom.shape, np.int8)
    parts[is_atom] = samples.parts
    bonds = np.zeros((len(samples), length, length), np.int8)
    row, (first, second) = np.repeat(np.arange(len(samples)), samples.bond_counts), samples.bonds.T
    bonds[row, first, second] = bonds[row, second, first] = samples.bond_types + 1

    bond, part, atom = (torch.from_numpy(array).to(device) for array in (bonds, parts, is_atom))
    identity = torch.eye(length, device=device)
    path_lengths = _compute_path_lengths((bond > 0) + identity, identity).clamp(max=MAX_PATH_LENGTH).to(torch.int8)
    codes = torch.where(path_lengths > 1, path_lengths + (BOND_TYPE_COUNT - 1), bond)
    codes.masked_fill_((path_lengths == 0) & (identity == 0), UNCONNECTED)
    codes.masked_fill_(part[:, :, None] != part[:, None], OTHER_MOLECULE)
    return codes[atom[:, :, None] & atom[:, None]]


def _compute_path_lengths(adjacency: Tensor, identity: Tensor) -> Tensor:
    """Return all shortest path lengths, 0 if unconnected, by Seidel's recursion on the squared graph."""
    squared = (adjacency @ adjacency).clamp_(max=1)
    if torch.equal(squared, adjacency):
        return adjacency - identity
    halved = _compute_path_lengths(squared, identity)
    return 2 * halved - (halved @ adjacency < halved * adjacency.sum(1, keepdim=True)).float()
