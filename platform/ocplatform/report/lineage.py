"""A model's lineage: as text for `ocnet lineage`, and as a graph for the report."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ocplatform.tracking.lineage import ModelOrigin
from ocplatform.tracking.runs import FileInput, TableInput
from ocplatform.tracking.store import redact_credentials

_NODE_WIDTH, _NODE_HEIGHT = 190, 46
_COLUMN_SPACING, _ROW_SPACING = 250, 58
_MAX_NAME_LENGTH = 24


def format_lineage(ancestry: Sequence[ModelOrigin]) -> str:
    """Format `ancestry` as one paragraph for each model, with each parent below its child."""
    paragraphs = []
    for origin in ancestry:
        parent = origin.parent and f"{origin.parent.uri} (weights {origin.parent.digest[:12]})"
        settings = {key: text for key, text in origin.settings.items() if text not in ("null", "[]", "")}
        fields = [
            ("made by", f"{origin.stage}, {origin.trained_at:%Y-%m-%d %H:%M} UTC, MLflow run {origin.model.run_id}"),
            ("parent", parent or "none: it was initialized with random weights"),
            *(("read", f"{source.name}, {_format_version(source)}, at {source.uri}") for source in origin.inputs),
            ("job file", redact_credentials(origin.job_file or "none: it was trained by a command")),
            ("code", origin.code_version),
            ("device", origin.device),
            (
                "settings",
                format_key_values(
                    {key: text for key, text in settings.items() if key not in origin.best_trial_settings}
                ),
            ),
            ("winner", format_key_values(origin.best_trial_settings)),
            ("results", format_key_values(origin.metrics)),
        ]
        wrap = partial(
            textwrap.fill, width=118, subsequent_indent=" " * 12, break_long_words=False, break_on_hyphens=False
        )
        lines = [wrap(f"  {name:<9} {text}") for name, text in fields if text]
        paragraphs.append("\n".join([f"{origin.model.uri} (weights {origin.model.digest[:12]})", *lines]))
    return "\n\n".join(paragraphs)


def format_key_values(values: Mapping[str, object]) -> str:
    """Format `values` as comma-separated key=value pairs, with four significant digits in floats."""
    return ", ".join(f"{key}={value:{'.4g' if isinstance(value, float) else ''}}" for key, value in values.items())


@dataclass(frozen=True)
class LineageNode:
    """A model or a data set, with the position of its top left corner in pixels."""

    kind: str
    name: str
    detail: str
    x: float
    y: float
    width = _NODE_WIDTH
    height = _NODE_HEIGHT

    @property
    def short_name(self) -> str:
        """The end of `name` that fits in the node."""
        return self.name if len(self.name) <= _MAX_NAME_LENGTH else f"…{self.name[1 - _MAX_NAME_LENGTH :]}"


@dataclass(frozen=True)
class LineageGraph:
    """Nodes, and edges from each input or parent to the model that was trained on it."""

    nodes: list[LineageNode] = field(default_factory=list)
    edges: list[tuple[LineageNode, LineageNode]] = field(default_factory=list)


def build_lineage_graph(origins: Sequence[ModelOrigin]) -> LineageGraph:
    """Lay out `origins`, which lists parents first. Each model is to the right of its inputs and its parent."""
    graph, models, row = LineageGraph(), dict[str, LineageNode](), 0
    for origin in origins:
        sources = [("data", source.name, _format_version(source)) for source in origin.inputs]
        parent = models.get(origin.parent.uri) if origin.parent else None
        if origin.parent and not parent:
            sources.append(("model", origin.parent.uri, f"weights {origin.parent.digest[:12]}"))
        inputs = [LineageNode(*source, 0, (row + index) * _ROW_SPACING) for index, source in enumerate(sources)]
        x, y = (parent.x if parent else 0) + _COLUMN_SPACING, (row + (len(inputs) - 1) / 2) * _ROW_SPACING
        model = LineageNode("model", origin.model.uri, f"{origin.stage}, {origin.trained_at:%Y-%m-%d %H:%M}", x, y)
        models[origin.model.uri] = model
        graph.nodes.extend([*inputs, model])
        graph.edges.extend((source, model) for source in [*inputs, *filter(None, [parent])])
        row += len(inputs)
    return graph


def _format_version(source: TableInput | FileInput) -> str:
    return f"version {source.version}" if isinstance(source, TableInput) else f"contents {source.version[:12]}"
