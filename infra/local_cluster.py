"""A cluster on this machine's loopback: a Ray head, two worker nodes, an S3 server (MinIO) and an MLflow server.

    python infra/local_cluster.py demo --set generate.count=50

starts them, submits `ocnet run` with these arguments from the current directory, prints the status, and stops them.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
from pyarrow import fs

_START_TIMEOUT_S = 300
_BUCKET = "ocnet"


class LocalCluster:
    """Each server has its own process, home and log under `directory`. It kills only processes that it started."""

    lake = f"s3://{_BUCKET}/lake"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._servers: dict[str, list[psutil.Process]] = {}
        self._ports = {name: _find_free_port() for name in ("store", "mlflow", "dashboard")}
        self.tracking_uri = f"http://127.0.0.1:{self._ports['mlflow']}"
        self.credentials = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['store']}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))}
        self.environment = inherited | self.credentials | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds Ray to loopback.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_worker_register_timeout_seconds": str(_START_TIMEOUT_S),
            "RAY_enable_metrics_collection": "0",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }  # fmt: skip

    def start_store(self) -> None:
        """Start MinIO, and create the lake's bucket."""
        settings = {
            "MINIO_ROOT_USER": self.credentials["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.credentials["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self._start_server(
            "store", ["minio", "server", "data", f"--address=127.0.0.1:{self._ports['store']}"], settings
        )
        self._wait_for_port("store")
        fs.S3FileSystem(
            access_key=self.credentials["AWS_ACCESS_KEY_ID"],
            secret_key=self.credentials["AWS_SECRET_ACCESS_KEY"],
            region=self.credentials["AWS_REGION"],
            endpoint_override=self.credentials["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(8),
        ).create_dir(_BUCKET)

    def start_mlflow(self) -> None:
        """Start the MLflow server at `tracking_uri`."""
        stores = ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=artifacts"]
        address = ["--host=127.0.0.1", f"--port={self._ports['mlflow']}", "--workers=1"]
        self._start_server("mlflow", ["mlflow", "server", *stores, *address])
        self._wait_for_port("mlflow")

    def start_head(self) -> None:
        """Start a Ray head with a dashboard and no CPUs."""
        script = Path(__file__).resolve().with_name("ray_nodes.py")
        self._start_server(
            "ray", [sys.executable, str(script)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        dashboard = {
            "include_dashboard": True,
            "dashboard_host": "127.0.0.1",
            "dashboard_port": self._ports["dashboard"],
        }
        self.start_node("head", num_cpus=0, **dashboard)

    def start_node(self, name: str, **options: object) -> None:
        """Start the Ray node `name`. `options` go to `Cluster.add_node`, whose default is one CPU."""
        ray: Any = self._servers["ray"][0]
        options |= {"temp_dir": str(self.directory / name / "ray"), "dashboard_agent_listen_port": _find_free_port()}
        print(json.dumps(options), file=ray.stdin, flush=True)
        if not (response := ray.stdout.readline()):
            raise self._build_start_error("ray")
        self._servers[name] = [psutil.Process(pid) for pid in json.loads(response)]

    def submit(self, *entrypoint: str, **options: Any) -> subprocess.Popen:
        """Run `ray job submit` for `entrypoint`, passing `options` to `Popen`."""
        dashboard = f"--address=http://127.0.0.1:{self._ports['dashboard']}"
        command = ["ray", "job", "submit", dashboard, "--working-dir=.", "--", *entrypoint]
        return subprocess.Popen(command, env=self.environment, **options)

    def list_processes(self, name: str) -> list[psutil.Process]:
        """Return the live processes of the server or node `name`, with their descendants."""
        processes = []
        for server in self._servers[name]:
            with suppress(psutil.NoSuchProcess):
                processes += [server, *server.children(recursive=True)]
        return processes

    def kill(self, name: str) -> None:
        """Send SIGKILL to all processes of the server or node `name`."""
        processes = self.list_processes(name)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=1)
        del self._servers[name]

    def _start_server(
        self, name: str, command: list[str], settings: dict[str, str] | None = None, **streams: Any
    ) -> None:
        home = self.directory / name
        home.mkdir(exist_ok=True)
        # Without this file, Ray asks cloud metadata addresses about the machine.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment = self.environment | (settings or {}) | {"HOME": str(home), "TMPDIR": str(home)}
        with (self.directory / f"{name}.log").open("ab") as log:
            streams = {"stdout": log, "stderr": log} | streams
            self._servers[name] = [psutil.Popen(command, cwd=home, env=environment, process_group=0, **streams)]

    def _wait_for_port(self, name: str) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline and self._servers[name][0].status() != psutil.STATUS_ZOMBIE:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._ports[name])):
                return
            time.sleep(0.3)
        raise self._build_start_error(name)

    def _build_start_error(self, name: str) -> RuntimeError:
        return RuntimeError(f"{name} did not start:\n{(self.directory / f'{name}.log').read_text()[-2000:]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for name in reversed(list(self._servers)):
            self.kill(name)


def _find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def main(arguments: list[str]) -> int:
    if not shutil.which("minio"):
        sys.exit("This needs the program `minio` on the PATH. conda-forge has it as minio-server.")
    # A short path, because Ray creates its Unix sockets under it.
    with tempfile.TemporaryDirectory(prefix="oc") as directory, LocalCluster(Path(directory)) as cluster:
        cluster.start_store()
        cluster.start_mlflow()
        cluster.start_head()
        for name in ("node1", "node2"):
            cluster.start_node(name)
        uris = ["--lake", cluster.lake, "--tracking-uri", cluster.tracking_uri]
        exit_code = cluster.submit("ocnet", "run", *arguments, *uris).wait()
        subprocess.run(["ocnet", "status", "--lake", cluster.lake], env=cluster.environment)
    return exit_code


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(sys.argv[1:] or ["demo"]))
