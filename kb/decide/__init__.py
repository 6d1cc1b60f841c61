"""Deciding one case, or the rows of a table."""
