"""The optimizers. Each reads its learning rate from a tensor, so that a captured CUDA graph follows the schedule."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ocnet.model.config import TrainSettings
from ocnet.model.objectives import Objective


def build_optimizers(
    objective: Objective, settings: TrainSettings, learning_rate: Tensor, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Return AdamW for the parameters of `objective` and, if `settings` selects it, Muon for the layers' matrices.

    Both read the scalar `learning_rate` at each step. `dtype` is that of Muon's orthogonalization.
    """
    by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
    if settings.optimizer == "muon":
        for parameter in objective.network.encoder.layers.parameters():
            if parameter.ndim == 2:
                by_shape[parameter.shape].append(parameter)
    muon_parameters = {parameter for group in by_shape.values() for parameter in group}
    decayed = {module.weight for module in objective.modules() if isinstance(module, nn.Linear)}
    adam_parameters = [parameter for parameter in objective.parameters() if parameter not in muon_parameters]
    groups = [
        {"params": [p for p in adam_parameters if p in decayed], "weight_decay": settings.weight_decay},
        {"params": [p for p in adam_parameters if p not in decayed], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(
        groups, learning_rate, betas=(0.9, 0.99), eps=1e-6, fused=True, capturable=learning_rate.is_cuda
    )
    return (
        [adam, Muon(list(by_shape.values()), learning_rate, settings.weight_decay, dtype)]
        if muon_parameters
        else [adam]
    )


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalized (Jordan et al., 2024) and scaled to take AdamW's learning rates.

    Unlike `torch.optim.Muon` it batches matrices of equal shape and does not force bfloat16, which is about 20
    times slower on a CPU that emulates it.
    """

    def __init__(
        self, shape_groups: list[list[nn.Parameter]], learning_rate: Tensor, weight_decay: float, dtype: torch.dtype
    ) -> None:
        self.dtype = dtype
        super().__init__(
            [{"params": group} for group in shape_groups], {"lr": learning_rate, "weight_decay": weight_decay}
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = group["params"]
            gradient = torch.stack([parameter.grad for parameter in parameters])
            state: dict[str, Any] = self.state[parameters[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            update = _orthogonalize(gradient.lerp_(state["momentum"].lerp_(gradient, 0.05), 0.95), self.dtype)
            update = (
                torch.stack(parameters)
                .mul_(group["weight_decay"])
                .add_(update, alpha=0.2 * max(update.shape[1:]) ** 0.5)
            )
            torch._foreach_sub_(parameters, update.mul_(group["lr"]).unbind())


def _orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Apply five Newton–Schulz iterations, which bring every singular value near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x
