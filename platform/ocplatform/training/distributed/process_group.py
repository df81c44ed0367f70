"""Joins Ray Train's workers into a torch process group. Torch's default rendezvous listens on every interface."""

import socket
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed

from ocplatform.cluster.ray_compat import run_on_worker

# On rank 0, the socket between the call that binds it and the call that hands it to torch.
_listening_sockets: list[socket.socket] = []


@dataclass
class NodeAddressConfig(TorchConfig):
    """Rendezvous on the address by which Ray knows rank 0's node, or through a file on a loopback-only Ray."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NodeAddressBackend

    @property
    def train_func_context(self) -> Callable[[], AbstractContextManager[None]]:
        return nullcontext  # Ray's own selects GPU 0 in a worker that was granted no GPU.


class _NodeAddressBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        world_size = len(worker_group)
        # Torch's TCP store looks up its peers' names in DNS, which a private Ray must not do.
        if len(ray.nodes()) == 1 and ip_address(ray.util.get_node_ip_address()).is_loopback:
            open_store = partial(_open_file_store, str(Path(tempfile.gettempdir(), f"ocnet-ranks-{uuid4().hex}")))
        else:
            open_store = partial(_open_tcp_store, *ray.get(run_on_worker(worker_group, 0, _bind_socket)))
        ray.get(
            [
                run_on_worker(worker_group, rank, _join_group, open_store, rank, world_size, backend_config)
                for rank in range(world_size)
            ]
        )


def _bind_socket() -> tuple[str, int]:
    _listening_sockets.append(socket.create_server((ray.util.get_node_ip_address(), 0)))
    return _listening_sockets[-1].getsockname()


def _open_tcp_store(host: str, port: int, rank: int, world_size: int, timeout: timedelta) -> distributed.Store:
    descriptor = _listening_sockets.pop().detach() if rank == 0 else None
    return distributed.TCPStore(host, port, world_size, rank == 0, timeout, master_listen_fd=descriptor)


def _open_file_store(path: str, rank: int, world_size: int, timeout: timedelta) -> distributed.Store:
    return distributed.FileStore(path, world_size)


def _join_group(open_store: Callable[..., distributed.Store], rank: int, world_size: int, config: TorchConfig) -> None:
    timeout = timedelta(seconds=config.timeout_s)
    store = open_store(rank, world_size, timeout)
    distributed.init_process_group(config.backend, store=store, rank=rank, world_size=world_size, timeout=timeout)
