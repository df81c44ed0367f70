"""SQL predicates that keep the results of superseded algorithm versions out of the training data."""

from ocnet.learn.features.spec import SampleKind
from ocnet.quantum.couplings.settings import FAST_METHOD_PREFIX
from ocplatform.lake.schema import CURRENT_METHOD_SQL, quote_literal


def build_newest_couplings_filter(relation: str) -> str:
    """Return a predicate for the rows of `relation` that come from its newest version of the fast couplings."""
    return f"""method = (
        SELECT arg_max(method, regexp_extract(method, '\\d+$')::INTEGER)
        FROM (SELECT DISTINCT method FROM {relation}) WHERE starts_with(method, {quote_literal(FAST_METHOD_PREFIX)})
    )"""


def build_features_filter(relation: str, kind: SampleKind) -> str:
    """Return a predicate for the current features of `kind` in `relation`."""
    is_current = CURRENT_METHOD_SQL if kind == "molecule" else build_newest_couplings_filter(relation)
    return f"kind = {quote_literal(kind)} AND {is_current}"
