"""Runs rules on typed tables."""
