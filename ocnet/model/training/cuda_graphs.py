"""Capture and replay of a training step as a CUDA graph, which removes the overhead of kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphRunner:
    """Keeps one graph for each input shape. The first call with a shape runs eagerly, and the second captures."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._seen_shapes: set[torch.Size] = set()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def run(self, function: Callable[[list[Tensor]], None], tensors: list[Tensor]) -> None:
        """Run `function` on `tensors`, whose shapes must follow from the first one's.

        `function` must write its results into tensors that were allocated before the call.
        """
        shape = tensors[0].shape
        if shape not in self._seen_shapes:
            self._seen_shapes.add(shape)
            function(tensors)
            return
        if shape not in self._graphs:
            graph, static_inputs = self._graphs[shape] = torch.cuda.CUDAGraph(), [t.clone() for t in tensors]
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            function(static_inputs)
            graph.capture_end()
        graph, static_inputs = self._graphs[shape]
        for static_input, tensor in zip(static_inputs, tensors, strict=True):
            static_input.copy_(tensor)
        graph.replay()
