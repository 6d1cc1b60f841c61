"""Measuring rules on rows whose outcome is known."""
