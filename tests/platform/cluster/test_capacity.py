from pathlib import Path

import pytest
import yaml

from ocplatform.cluster.capacity import NodeType, count_fitting_workers, parse_node_types
from ocplatform.cluster.resources import GPU_NODE_LABEL

REPOSITORY = Path(__file__).parents[3]
NODE_TYPES = [
    NodeType({"CPU": 6, "memory": 16e9}, {}, 10),
    NodeType({"CPU": 32, "GPU": 4, "memory": 200e9}, {GPU_NODE_LABEL: "true"}),
]


@pytest.mark.parametrize(
    ("resources", "expected_count"),
    [
        ({"CPU": 4}, 10),
        ({"CPU": 0.1}, 600),
        ({"CPU": 1, "memory": 8e9}, 20),
        ({"CPU": 8}, 0),
        ({"CPU": 8, "GPU": 1}, 4),
        ({"CPU": 1, "GPU": 8}, 0),
    ],
)
def test_count_fitting_workers_packs_each_node_separately(resources, expected_count):
    assert count_fitting_workers(NODE_TYPES, resources) == expected_count


def test_parse_node_types_reads_kuberay_autoscaler_config():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    spec = yaml.safe_load((REPOSITORY / "infra/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "a", "namespace": "b"}, "spec": spec})
    node_types = parse_node_types(config)
    assert count_fitting_workers(node_types, {"CPU": 8, "GPU": 1}) == 8
    assert count_fitting_workers(node_types, {"CPU": 1}) == 6400
    assert count_fitting_workers(node_types, {"CPU": 64}) == 0


def test_parse_node_types_returns_none_for_undetected_resources():
    config = {"head_node_type": "head", "available_node_types": {"head": {"resources": {}}}}
    assert parse_node_types(config) is None
