"""Training data.

- `dataset`: featurized rows with their target values and folds.
- `assembly`: joins the parts of a row into one network input.
- `columns`: reads the columns of a table other than its structures.
- `preparation`: builds a data set from a user's table.
- `splits`: assigns rows to training, validation and test sets.
"""

__all__ = ["assembly", "dataset", "preparation", "splits"]
