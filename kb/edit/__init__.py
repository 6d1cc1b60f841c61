"""Editing rules by hand."""
