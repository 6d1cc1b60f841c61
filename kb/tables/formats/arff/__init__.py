"""Weka's ARFF format."""
