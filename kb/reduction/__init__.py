"""Finding the attributes that suffice for a table's classes, and reducing a table to them."""

from kb.reduction.reduce import stored_hypergraph

__all__ = ["stored_hypergraph"]
