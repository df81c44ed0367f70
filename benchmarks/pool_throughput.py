"""The dispatch rate of `RayPool.map`: many actors on fractional CPUs, and batches that only sleep.

    python benchmarks/pool_throughput.py [--actors 48] [--batch-s 0.1] [--duration-s 20]

Each batch goes through the actor's killable process, as a stage's does. The rate is measured once all actors run.
"""

import argparse
import itertools
import os
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import psutil

from ocnet.workers import WorkerPool, count_local_cores
from ocplatform.cluster.pool import RayPool
from ocplatform.cluster.resources import Resources

ROLES = {"ray::Dispatcher": "dispatcher", "ray::MapWorker": "actors", "ocnet.workers": "killable processes"}


def run_batch(batch_s: float, item: int, workers: WorkerPool) -> tuple[int, float]:
    """Sleep for `batch_s` in `workers`, and return the actor's process id and the end time."""
    next(workers.map(time.sleep, [batch_s], 60))
    return os.getpid(), time.time()


def measure_cpu_seconds() -> Counter[str]:
    """Return the CPU time so far of this process and its descendants, by role."""
    driver = psutil.Process()
    cpu_seconds = Counter({"driver": sum(driver.cpu_times()[:2])})
    for process in driver.children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline()[:4])
            role = next((role for marker, role in ROLES.items() if marker in command), "Ray's other processes")
            cpu_seconds[role] += sum(process.cpu_times()[:2])
    return cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=48)
    parser.add_argument("--batch-s", type=float, default=0.1)
    parser.add_argument("--duration-s", type=float, default=20)
    arguments = parser.parse_args()
    resources = Resources(cpus=int(1e4 * count_local_cores() / arguments.actors) / 1e4)  # Ray's resolution is 1e-4.

    work, actor_pids, end_times = partial(run_batch, arguments.batch_s), set(), []
    with RayPool("local") as pool, closing(pool.map(work, itertools.count, 10**9, resources)) as result_lists:
        launch_time = time.time()
        while len(actor_pids) < arguments.actors:
            actor_pids |= {pid for pid, _ in next(result_lists)}
        start_time, cpu_before = time.time(), measure_cpu_seconds()
        while time.time() < start_time + arguments.duration_s + 1:
            end_times += [end_time for _, end_time in next(result_lists)]
        cpu_after = measure_cpu_seconds()

    rate = sum(0 <= end_time - start_time < arguments.duration_s for end_time in end_times) / arguments.duration_s
    print(f"{arguments.actors} actors started in {start_time - launch_time:.0f} s")
    print(f"{rate:.0f} batches a second; {rate * arguments.batch_s / arguments.actors:.1%} busy")
    for name, cpu_s in cpu_after.items():
        print(f"{name}: {1000 * (cpu_s - cpu_before[name]) / len(end_times):.2f} ms of CPU a batch")


if __name__ == "__main__":
    main()
