"""Counts the training table's values as the reference for drift, including columns that were not fitted."""

from kb.engine.table import Examples, Table
from kb.grammar.model import RuleSet
from kb.monitoring.population import training_counts
from kb.record import Distribution


def count_examples(rules: RuleSet, examples: Examples, for_counts: Table) -> tuple[Distribution, ...]:
    """The counts for `rules`. `for_counts` has the examples' rows of what `read_for_counts` read."""
    table = examples.table
    fuller = [
        each for each in for_counts.columns if each.name not in table or not table[each.name].known().all()
    ]
    columns = {each.name: each for each in (*table.columns, *fuller)}
    whole = Table(tuple(columns.values()), table.row_count)
    return training_counts(rules, examples.target.name, whole, examples.weights)
