"""A blocked Cholesky solver that stores only the lower triangle.

A dense solve holds the matrix, its factor and a work copy: 4.8 GB at 20,000 rows. This one holds 0.8 GB.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


def solve_from_panels(panels: Iterable[Tensor], right_hand_side: Tensor) -> Tensor:
    """Solve A·x = `right_hand_side`, a vector, for a symmetric positive definite A.

    Args:
        panels: Consecutive row blocks A[start:stop, :stop]. Each is overwritten with its rows of the factor L.
        right_hand_side: (rows,)

    Raises:
        torch.linalg.LinAlgError: A is not positive definite.
    """
    factor: list[tuple[Tensor, Tensor, slice]] = []  # for each panel: the block left of the diagonal, the diagonal
    solution = right_hand_side[:, None].clone()
    for panel in panels:
        for left, diagonal, columns in factor:
            remainder = panel[:, columns] - panel[:, : columns.start] @ left.T
            panel[:, columns] = torch.linalg.solve_triangular(diagonal.T, remainder, upper=True, left=False)
        rows = slice(panel.shape[1] - len(panel), panel.shape[1])
        left, diagonal = panel[:, : rows.start], panel[:, rows]
        diagonal.copy_(torch.linalg.cholesky(diagonal - left @ left.T))
        factor.append((left, diagonal, rows))
        remainder = solution[rows] - left @ solution[: rows.start]
        solution[rows] = torch.linalg.solve_triangular(diagonal, remainder, upper=False)
    for left, diagonal, rows in reversed(factor):
        solution[rows] = torch.linalg.solve_triangular(diagonal.T, solution[rows], upper=True)
        solution[: rows.start] -= left.T @ solution[rows]
    return solution[:, 0]
