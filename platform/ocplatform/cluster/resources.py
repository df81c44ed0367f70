"""The resources of one worker."""

from collections.abc import Mapping

from pydantic import BaseModel, Field, field_validator

GPU_NODE_LABEL = "ocnet.io/gpu-node"


class Resources(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """What each worker requests from Ray. Native libraries get `cpus` threads."""

    cpus: float = Field(default=1, ge=0.001)
    gpus: float = Field(default=0, ge=0)
    memory_gb: float = Field(default=0, ge=0, le=1e6)

    @property
    def device(self) -> str:
        """The worker's device: `cuda` if it has a GPU, otherwise `cpu`."""
        return "cuda" if self.gpus else "cpu"

    @field_validator("gpus")
    @classmethod
    def _require_whole_gpus(cls, gpus: float) -> float:
        if gpus > 1 and not gpus.is_integer():
            raise ValueError("must be a fraction of one GPU or a whole number")
        return gpus


def build_label_selector(resources: Mapping[str, float]) -> dict[str, str]:
    """Return the Ray label selector that keeps a worker off GPU nodes unless `resources`, in Ray's names, has a GPU."""
    return {} if "GPU" in resources else {GPU_NODE_LABEL: "!true"}


class InfrastructureError(RuntimeError):
    """A failure of the machines or the cluster, unrelated to the items being computed."""
