"""Prepares the rows that a method learns from: their weights, directions, samples and outliers."""
