"""Starts a private Ray on this machine, or joins a cluster."""

import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ocnet.errors import InputError
from ocnet.workers import count_local_cores
from ocplatform.cluster import ray_compat
from ocplatform.cluster.environment import set_environment
from ocplatform.cluster.resources import InfrastructureError
from ocplatform.cluster.submission import get_worker_environment

_QUIET_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_SCHEDULER_EVENTS": "0",
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # Otherwise each actor pool logs a spurious warning about its arguments.
}
_LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this binds Ray to loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_enable_worker_prestart": "0",  # Prestarted workers would have the private HOME, and never be used.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_register_timeout_seconds": "300",  # The default is too short for a loaded machine.
    "GLOO_SOCKET_IFNAME": _LOOPBACK_INTERFACE,
    "NCCL_SOCKET_IFNAME": _LOOPBACK_INTERFACE,
}


def resolve_cluster_address(address: str | None) -> str | None:
    """Return the cluster to join, or None to start Ray locally. `address` defaults to `RAY_ADDRESS`.

    Raises:
        InputError: If the address is a URL, such as the dashboard's.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise InputError(
            f"`address` must be HOST:PORT or auto; got {address}. From outside a cluster, "
            "use `ray job submit --working-dir . -- ocnet run …`."
        )
    return None if address == "local" else address


@contextmanager
def connect_to_ray(address: str | None) -> Iterator[None]:
    """Connect to the cluster at `address` for the block. If it is None, start a private Ray on loopback.

    Raises:
        InputError: If the cluster cannot be joined.
        InfrastructureError: If the private Ray does not start.
    """
    with ExitStack() as stack:
        stack.enter_context(set_environment(_QUIET_ENVIRONMENT | ({} if address else _EMBEDDED_ENVIRONMENT)))
        import ray  # Ray reads the variables on import.

        ray_compat.disable_auto_init()
        ray_compat.disable_driver_messages()
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address:
                _join_cluster(address)
            else:
                _start_private_ray(stack.enter_context(tempfile.TemporaryDirectory(prefix="ocnet-ray-")))
        yield


def _join_cluster(address: str) -> None:
    import ray

    try:
        _init_ray(address, get_worker_environment())
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Cannot join Ray at {address}: {error}") from None


def _start_private_ray(private_home: str) -> None:
    ray_compat.bind_to_loopback()
    ray_compat.disable_monitoring_processes()
    # Ray queries cloud metadata addresses unless its HOME has this file.
    Path(private_home, "ray_bootstrap_config.yaml").write_text("{}")
    worker_variables = {"HOME": str(Path.home())}
    # Ray detects a container's quota, but not the CPU affinity that Slurm or taskset sets.
    core_count = min(count_local_cores(), ray_compat.count_container_cpus())
    with set_environment({"HOME": private_home, "PYTHONUSERBASE": site.getuserbase()}):
        try:
            _init_ray("local", worker_variables, num_cpus=core_count, include_dashboard=False)
        except Exception as error:  # Ray reports a start-up timeout as a bare Exception.
            raise InfrastructureError(f"Ray did not start; the machine may be overloaded: {error}") from error


def _init_ray(address: str, worker_variables: dict[str, str], **options: object) -> None:
    import ray

    sigterm_handler = signal.getsignal(signal.SIGTERM)
    runtime_env = {"env_vars": worker_variables} if worker_variables else None
    with _suppress_native_stderr():
        ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR, log_to_driver=False, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, sigterm_handler)  # Ray installs its own.


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, where Ray's native code reports the change of its log level."""
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
