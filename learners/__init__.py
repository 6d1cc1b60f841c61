"""Typed table in, rules out."""
