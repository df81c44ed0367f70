"""Device selection, CUDA streams and seeding."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ocnet.errors import InputError
from ocnet.model.config import EncoderConfig

CPU = torch.device("cpu")
_GENERATOR_LOCK = threading.Lock()


def resolve_device(name: str) -> torch.device:
    """Return the device called `name`: "cpu", "cuda" or "cuda:N". Resolving "cpu" does not initialize CUDA.

    Raises:
        InputError: `name` is not a device, or that GPU cannot run a kernel. There is no fallback to the CPU.
    """
    if name == "cpu":
        return CPU
    if not (match := re.fullmatch(r"cuda(?::(\d{1,2}))?", name)):
        raise InputError(f"`device` must be 'cpu', 'cuda' or 'cuda:N'; got {name!r}.")
    try:
        device = torch.device("cuda", int(match[1]) if match[1] else torch.cuda.current_device())
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError) as error:  # a CPU-only build of torch raises AssertionError
        raise InputError(f"`device` is {name!r}, but CUDA is unusable: {str(error).splitlines()[0]}") from error
    return device


def get_max_pair_count(config: EncoderConfig, device: torch.device) -> int:
    """Return the number of padded atom pairs that an encoder of shape `config` processes at once on `device`.

    The limit follows the cache on a CPU, and a quarter of the memory on a GPU.
    """
    if device.type == "cpu":
        return 60_000
    bytes_per_pair = 32 * config.gaussians + 4 * config.heads * config.layers
    return torch.cuda.get_device_properties(device).total_memory // (4 * bytes_per_pair)


@contextmanager
def use_private_stream(device: torch.device) -> Iterator[None]:
    """Run the block on a new CUDA stream if `device` is a GPU: graphs cannot be captured on the default stream."""
    if device.type != "cuda":
        yield
        return
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):
        yield
    stream.synchronize()


@contextmanager
def seed_generator(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Lock the default generator of `device`, which all threads use, set it to `seed`, and restore it on exit."""
    is_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[torch.cuda.current_device()] if is_gpu else torch.default_generator
    with _GENERATOR_LOCK:
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)
