"""One worker's copy of the weights and optimizer state, and the step that updates them."""

import copy
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn

from ocnet.model.config import TrainSettings
from ocnet.model.data.batch import Batch, Collator
from ocnet.model.data.bucketing import plan_sorted_batches
from ocnet.model.device import get_max_pair_count, seed_generator
from ocnet.model.objectives import Objective
from ocnet.model.training.cuda_graphs import CudaGraphRunner
from ocnet.model.training.optimizers import build_optimizers


class Learner:
    """Trains a copy of `objective` on `device`.

    In a process group each worker receives the whole batch and computes a strided slice of it, so the update does not
    depend on the number of workers.
    """

    def __init__(self, objective: Objective, settings: TrainSettings, device: torch.device) -> None:
        self.objective = copy.deepcopy(objective).to(device).train()
        self.settings, self.device = settings, device
        is_distributed = distributed.is_initialized()
        self.rank, self.world_size = (
            (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)
        )
        self._learning_rate = torch.zeros((), device=device)
        self._dtype = _resolve_dtype(settings, device)
        self._optimizers = build_optimizers(self.objective, settings, self._learning_rate, self._dtype)
        self._error_sum = torch.zeros((), device=device)
        self._rng = torch.Generator(device)

        encoder = self.objective.network.encoder
        encoder.fused_attention = settings.fused_attention
        self._max_pair_count = get_max_pair_count(encoder.config, device)
        if settings.compile:
            # All layers reuse one compiled function, so the compilation time does not grow with their number.
            for module in (encoder.pairs, *encoder.layers):
                module.compile(dynamic=True)
        uses_graphs = settings.cuda_graphs and device.type == "cuda" and self.world_size == 1
        self._graph_runner = CudaGraphRunner() if uses_graphs else None
        self._ddp = None
        if is_distributed and not uses_graphs:
            self._ddp = nn.parallel.DistributedDataParallel(self.objective, forward_sync_buffers=False)

    def step(self, batch: Batch, step: int, learning_rate: float) -> None:
        """Update the weights on `batch` at `learning_rate`.

        The random numbers depend only on the seed and `step`, so a resumed run reproduces them.
        """
        seeds = np.random.SeedSequence([self.settings.seed, step]).generate_state(1 + self.world_size)
        self._learning_rate.fill_(learning_rate)
        tensors = [*self.objective.corrupt(batch, self._rng.manual_seed(int(seeds[0]))), *batch]
        with seed_generator(int(seeds[1 + self.rank]), self.device):
            if self._graph_runner is None:
                self._update(tensors)
            else:
                self._graph_runner.run(self._update, tensors)

    def _update(self, tensors: list[Tensor]) -> None:
        inputs, reference = Batch(*tensors[: len(Batch._fields)]), Batch(*tensors[len(Batch._fields) :])
        row_count, atom_count = reference.elements.shape
        pair_count, world_size = row_count * (atom_count + 1) ** 2, self.world_size
        microbatch_count = min(-(-row_count // world_size), -(-pair_count // (self._max_pair_count * world_size)))
        for microbatch in range(microbatch_count):
            first_row = microbatch * world_size + self.rank
            # A worker without a sample repeats one with zero weight, because it must join the gradient reduction.
            weight, rows = first_row < row_count, slice(first_row % row_count, None, microbatch_count * world_size)
            with self._ddp.no_sync() if self._ddp and microbatch < microbatch_count - 1 else nullcontext():
                with self._enable_autocast():
                    loss, error = (self._ddp or self.objective)(inputs.take(rows), reference.take(rows))
                (loss.sum() * (weight * world_size / self.settings.batch_size)).backward()
            self._error_sum += weight * error.detach().sum()
        nn.utils.clip_grad_norm_(self.objective.parameters(), self.settings.clip_norm)
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def collect_error(self) -> float:
        """Return the training error summed over all workers and all samples since the last call."""
        if self._ddp is not None:
            distributed.all_reduce(self._error_sum)
        total = self._error_sum.item()
        self._error_sum.zero_()
        return total

    @torch.no_grad()
    def validate(self, collator: Collator) -> float:
        """Return the mean error on the examples of `collator`, with the same corruption in every call."""
        self._rng.manual_seed(0)
        self.objective.eval()
        plan = list(plan_sorted_batches(collator.atom_counts, min(self._max_pair_count, 2**21)))
        with self._enable_autocast():
            errors = [
                self.objective(self.objective.corrupt(batch, self._rng), batch)[1]
                for batch in collator.iter_batches(plan)
            ]
        self.objective.train()
        return torch.cat(errors).mean().item()

    def export_optimizer_state(self) -> dict[str, Tensor]:
        """Return the optimizers' tensors, keyed by optimizer index, parameter index and name."""
        return {
            f"{optimizer_index}.{parameter_index}.{name}": tensor
            for optimizer_index, optimizer in enumerate(self._optimizers)
            for parameter_index, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def import_optimizer_state(self, tensors: dict[str, Tensor]) -> None:
        """Restore the `tensors` of `export_optimizer_state`, which must be on this learner's device."""
        parameters = [
            [parameter for group in optimizer.param_groups for parameter in group["params"]]
            for optimizer in self._optimizers
        ]
        for key, tensor in tensors.items():
            optimizer_index, parameter_index, name = key.split(".")
            parameter = parameters[int(optimizer_index)][int(parameter_index)]
            self._optimizers[int(optimizer_index)].state[parameter][name] = tensor

    def _enable_autocast(self) -> torch.autocast:
        is_enabled = self._dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_enabled, cache_enabled=False)


def _resolve_dtype(settings: TrainSettings, device: torch.device) -> torch.dtype:
    if settings.precision == "auto" and device.type == "cuda":
        # GPUs before Ampere only emulate bfloat16.
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if settings.precision == "bfloat16" else torch.float32
