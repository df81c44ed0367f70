"""Molecular design: search for the molecules that best meet some goals, and learn from the results. Needs no torch.

goals      `Goal`, its syntax, and derived columns
settings   `DesignSettings`: leads, core and limits
candidate  `Candidate`: a molecule with its fingerprint, descriptors and synthetic accessibility
edits      random structural edits, from the generator's lists
space      `DesignSpace`: which candidates are allowed, and where a search starts
surrogate  a Gaussian process and randomized trees, refitted on each round's results
scoring    the search score of a candidate, diverse selection and the final ranking
search     the evolutionary search
rounds     one round of active learning: refit, search and select
"""

__all__ = ["candidate", "goals", "rounds", "scoring", "search", "settings", "space", "surrogate"]
