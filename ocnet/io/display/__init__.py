"""Result tables for people: terminal layouts, and files with structure drawings.

- `quantities`: the label, unit and topic of each result column.
- `drawings`: structural formulas, and `layout`: their 2D coordinates.
- `terminal`: the card and the compact table.
- `xlsx`, `sdf`, `html`: the writers. `page.html`, `page.css` and `page.js` are the HTML page.
"""

__all__ = ["drawings", "terminal"]
