"""The members of an ensemble as Ray tasks. Their processes import this module, so it imports no chemistry."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import ray
import torch

from ocnet.errors import InputError
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.settings import FinetuneSettings
from ocnet.learn.training.ensemble import EpochCallback, train_member
from ocnet.model.device import resolve_device
from ocnet.model.loop import TrainingMetrics
from ocnet.model.nn.network import Network
from ocplatform.cluster.resources import build_label_selector


def train_ensemble_on_ray(
    dataset: Dataset,
    settings: FinetuneSettings,
    parents: Sequence[Network],
    on_epoch: EpochCallback,
    resources: dict[str, float],
) -> list[Network]:
    """Train each member in a Ray task, and return the networks on the CPU.

    Args:
        dataset: The featurized rows and their folds.
        settings: With `members` resolved.
        parents: The networks that the members start from, in turn.
        on_epoch: Called on the driver with the member's index and its metrics.
        resources: Of each task, in Ray's names. The device is a GPU exactly if they include one.

    Raises:
        InputError: Training diverged, or a task cannot use its GPU.
    """
    assert settings.members
    task = ray.remote(_stream_member).options(
        num_cpus=resources["CPU"],
        num_gpus=resources.get("GPU"),
        memory=resources.get("memory"),
        label_selector=build_label_selector(resources),
    )
    arguments = ray.put(dataset), settings, ray.put(parents), resources
    streams = [task.remote(*arguments, member_index) for member_index in range(settings.members)]
    networks = []
    try:
        for member_index, stream in enumerate(streams):
            for item in map(ray.get, stream):
                if isinstance(item, TrainingMetrics):
                    on_epoch(member_index, item)
                else:
                    networks.append(item)
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, InputError) else error from None
    finally:
        for stream in streams[len(networks) :]:
            ray.cancel(stream, force=True)
    return networks


def _stream_member(
    dataset: Dataset,
    settings: FinetuneSettings,
    parents: Sequence[Network],
    resources: dict[str, float],
    member_index: int,
) -> Iterator[TrainingMetrics | Network]:
    """Yield the metrics of each epoch as it ends, and then the network."""
    torch.set_num_threads(max(1, int(resources["CPU"])))
    device = resolve_device("cuda" if "GPU" in resources else "cpu")
    queue: SimpleQueue[TrainingMetrics | None] = SimpleQueue()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(
            train_member, dataset, settings, parents, member_index, lambda _, metrics: queue.put(metrics), device
        )
        future.add_done_callback(lambda _: queue.put(None))
        while metrics := queue.get():
            yield metrics
    yield future.result().cpu()  # The driver may have no GPU.
