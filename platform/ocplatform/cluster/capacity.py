"""The number of workers that fit in a cluster: now, or once its autoscaler has added every node that it may."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ocplatform.cluster import ray_compat
from ocplatform.cluster.resources import GPU_NODE_LABEL, build_label_selector


class NodeType(NamedTuple):
    """`node_count` nodes with the same `resources`, in Ray's names, and `labels`."""

    resources: Mapping[str, float]
    labels: Mapping[str, str]
    node_count: int = 1


def count_fitting_workers(node_types: Iterable[NodeType], request: Mapping[str, float]) -> int:
    """Return how many workers that each need `request`, in Ray's names, fit on `node_types` at once."""
    avoids_gpu_nodes = GPU_NODE_LABEL in build_label_selector(request)
    return sum(
        # Rounded first, because 1 / 0.01 and the like can fall just below the integer.
        node_count * math.floor(round(min(resources.get(name, 0) / amount for name, amount in request.items()), 6))
        for resources, labels, node_count in node_types
        if not (avoids_gpu_nodes and labels.get(GPU_NODE_LABEL) == "true")
    )


def list_live_nodes() -> list[NodeType]:
    """Return the live nodes of the connected cluster."""
    import ray

    return [NodeType(node["Resources"], node["Labels"]) for node in ray.nodes() if node["Alive"]]


def list_possible_nodes() -> list[NodeType] | None:
    """Return the nodes that the connected cluster can have at most, or None if this machine cannot find out."""
    import ray

    head = next(node for node in ray.nodes() if node["Alive"] and "node:__internal_head__" in node["Resources"])
    if head["NodeID"] != ray.get_runtime_context().get_node_id():
        return None  # Only the head node can read the autoscaler's configuration.
    path = Path.home() / "ray_bootstrap_config.yaml"  # Written by `ray up`.
    if cluster_name := os.environ.get("RAY_CLUSTER_NAME"):  # Set by KubeRay.
        config = ray_compat.read_kuberay_autoscaling_config(cluster_name)
    else:
        config = (yaml.safe_load(path.read_bytes()) if path.is_file() else None) or {}
        if "available_node_types" not in config:
            return list_live_nodes()
    return parse_node_types(config) if config else None


def parse_node_types(config: Mapping[str, Any]) -> list[NodeType] | None:
    """Return the node types in the autoscaler's `config`, or None if it leaves the CPUs of one to be detected."""
    node_types = []
    for name, node_type in config["available_node_types"].items():
        if "CPU" not in (node_type.get("resources") or {}):
            return None
        node_count = node_type.get("max_workers", config.get("max_workers", 0)) + (name == config["head_node_type"])
        resources = {"memory": math.inf} | node_type["resources"]
        node_types.append(NodeType(resources, node_type.get("labels") or {}, node_count))
    return node_types
