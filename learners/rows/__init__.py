"""Prepares the rows that a method learns from: their weights, classes, directions, copies and samples."""
