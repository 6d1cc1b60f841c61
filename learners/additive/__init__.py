"""Additive models: rules whose points add up, and how they are fitted, grown and written."""
