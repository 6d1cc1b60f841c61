"""Reviewing rules: their likely mistakes, and what an edit changed."""
