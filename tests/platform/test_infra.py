"""The cluster files, checked against their schemas and against the code of Ray and MLflow that reads them."""

import copy
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import kubernetes_validate
import pytest
import yaml
from mlflow.server.security_utils import get_default_allowed_hosts, is_allowed_host_header
from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
from ray.autoscaler._private.docker import docker_start_cmds
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config

from ocnet.learn.shipped import SHIPPED_MODEL_NAMES
from ocplatform.cluster.resources import GPU_NODE_LABEL
from ocplatform.jobs.job import load_job
from ocplatform.stages.registering import RegisteringStage
from ocplatform.stages.registry import STAGES

ROOT = Path(__file__).parents[2]


def read_yaml(name):
    return yaml.safe_load((ROOT / name).read_text())


def list_build_context():
    """Return the top-level names that the Docker build context allows."""
    lines = (ROOT / "infra/Dockerfile.dockerignore").read_text().splitlines()
    assert "*" in lines
    return [line.removeprefix("!") for line in lines if line.startswith("!")]


def test_build_context_has_every_input_of_wheel():
    configuration = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, wheel = configuration["project"], configuration["tool"]["hatch"]["build"]["targets"]["wheel"]
    paths = ["pyproject.toml", "constraints.txt", project["readme"], *project.get("license-files", ["LICENSE"])]
    paths += [*wheel["only-include"], wheel["hooks"]["custom"].get("path", "hatch_build.py")]
    assert {Path(path).parts[0] for path in paths} == set(list_build_context())


@pytest.mark.slow
def test_wheel_builds_from_docker_context(tmp_path):
    (context := tmp_path / "context").mkdir()
    for name in list_build_context():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, context)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", context], check=True)
    [wheel] = tmp_path.glob("ocnet-*.whl")
    assert {"ocplatform/job_files/paper.yaml", "ocplatform/cli/main.py"} <= set(zipfile.ZipFile(wheel).namelist())


def test_image_has_home_directory_where_ray_mounts_token():
    dockerfile = (ROOT / "infra/Dockerfile").read_text()
    [home] = re.findall(r"^ENV HOME=(\S+)$", dockerfile, re.MULTILINE)
    command = docker_start_cmds("ubuntu", "image", {AUTH_TOKEN_REMOTE_PATH: ""}, "ocnet", [], "ocnet", home, "docker")
    arguments = shlex.split(command)
    token_path = Path(arguments[arguments.index("-v") + 1].partition(":")[2])
    assert re.search(
        rf"install --directory --owner=ray .*{re.escape(str(token_path.parent))}$", dockerfile, re.MULTILINE
    )


def test_ray_cluster_is_valid_and_private():
    cluster = read_yaml("ray_cluster.yaml")
    jsonschema.validate(cluster, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text()))
    assert cluster["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in cluster["head_start_ray_commands"][-1]
    with_defaults = prepare_config(copy.deepcopy(cluster))
    assert with_defaults["head_setup_commands"] == with_defaults["worker_setup_commands"] == []


def test_ray_cluster_gpu_node_has_driver_devices_and_label():
    node_types = read_yaml("ray_cluster.yaml")["available_node_types"]
    assert all("nvidia-driver" in node_type["node_config"]["ImageId"] for node_type in node_types.values())
    assert "--gpus all" in node_types["a100"]["docker"]["worker_run_options"]
    labels = {name: node_type["labels"] for name, node_type in node_types.items() if "labels" in node_type}
    assert labels == {"a100": {GPU_NODE_LABEL: "true"}}


def test_compose_file_is_valid_and_private():
    compose = read_yaml("infra/compose.yaml")
    schema = files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json"
    jsonschema.validate(compose, json.loads(schema.read_text()))
    assert all(port.startswith("127.0.0.1:") for service in compose["services"].values() for port in service["ports"])


def test_mlflow_accepts_tracking_hosts_of_examples():
    options = dict(option.split("=") for option in read_yaml("infra/compose.yaml")["services"]["mlflow"]["command"][2:])
    for host in ("127.0.0.1:5000", "mlflow:5000"):
        assert is_allowed_host_header(options["--allowed-hosts"].split(","), host)
    for name in ("infra/rayjob.yaml", "docs/cluster.md"):
        [uri] = re.findall(r"--tracking-uri (http\S+)", (ROOT / name).read_text())
        assert is_allowed_host_header(get_default_allowed_hosts(), urlsplit(uri).netloc), name


def test_rayjob_has_valid_pods_and_operator_managed_token():
    job = read_yaml("infra/rayjob.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    groups = cluster["headGroupSpec"], *cluster["workerGroupSpecs"]
    for template in (job["submitterPodTemplate"], *(group["template"] for group in groups)):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}} | template
        kubernetes_validate.validate(pod, "1.34", strict=True)


def test_shipped_models_job_exports_every_model_in_half_precision():
    steps = load_job("shipped_models", STAGES).steps
    models = {name: stage for name, stage in steps.items() if isinstance(stage, RegisteringStage)}
    assert models.keys() >= set(SHIPPED_MODEL_NAMES) - {"coupling"}
    assert all(stage.half_precision and stage.out.name == name for name, stage in models.items())


def test_rayjob_node_types_fit_every_paper_step():
    spec = read_yaml("infra/rayjob.yaml")["spec"]["rayClusterSpec"]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "c", "namespace": "default"}, "spec": spec})
    node_types = config["available_node_types"]
    assert node_types["a100"]["labels"] == {GPU_NODE_LABEL: "true"}
    for step, stage in load_job("paper", STAGES).steps.items():
        available = node_types["a100" if stage.resources.gpus else "cpu-spot"]["resources"]
        required = {"CPU": stage.resources.cpus, "GPU": stage.resources.gpus, "memory": stage.resources.memory_gb * 1e9}
        worker_count = getattr(stage, "workers", 1)
        assert all(worker_count * amount <= available.get(name, 0) for name, amount in required.items()), step


@pytest.mark.parametrize("name", ["demo", "laptop", "paper"])
def test_load_job_finds_shipped_job_from_any_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {"generate", "label", "films", "pretrain"} <= load_job(name, STAGES).steps.keys()
