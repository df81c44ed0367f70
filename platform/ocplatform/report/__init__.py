"""Summaries of a lake for people: status tables, lineage and the HTML report.

- `status`: the tables of `ocnet status`.
- `lineage`: a model's ancestry, as text and as a graph.
- `page`: renders the report from `page.html`, `page.css` and `map.js`.
- `contents`, `shortlist`, `design`, `molecule_map`, `transport`, `training`: the data of its sections.
- `charts`: SVG charts.
"""

__all__ = ["lineage", "page", "status"]
