"""Finishes learned rules as text: declarations, labels, round numbers, and what is carried over."""
