"""The scorecard of a numeric target, whose points are in the units of that target."""
