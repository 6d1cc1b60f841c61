"""The search for conjunctions of tests, over binned columns."""
