"""Learns a tariff: a base rate and factors, for amounts that are never negative."""

import math
from collections.abc import Sequence

import numpy as np

from kb.engine.table import Examples, Floats
from kb.grammar.conditions import Condition
from kb.grammar.expressions import Constant, Name
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Rule, RuleSet, Stage, exposure_of
from kb.learners.additive.losses import TweedieLoss
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amounts import TOTAL_SHARE, results_of, terms_to_round
from kb.learners.methods.scorecard.fitting import binned_for, fitted_scorecard, training_rows
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.rows.outliers import count_varied
from kb.learners.writing.carrying import kept_stages
from kb.learners.writing.declarations import ceiling_for
from kb.learners.writing.rounding import roundest
from kb.learners.writing.typical import with_neutral_blanks
from kb.wording import counted

_MOST_STEPS = 100


def factor_rule(condition: Condition | None, factor: float, label: str = "") -> Rule:
    return Rule(label, condition, "", amount=Constant(factor), is_factor=True)


def product_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    """The `product` stage for what the exposure and the kept rules leave unexplained."""
    plain = RuleSet.of(examples.target, attributes=tuple(each.attribute for each in examples.table.columns))
    kept = options.given.revised(stages=kept_stages(options.given, "factor"))
    kept = with_neutral_blanks(kept, examples) if kept.stages else plain
    exposed = []
    if examples.exposure not in (None, exposure_of(kept)):
        exposed.append(Rule("", None, "", amount=Name(examples.exposure), is_factor=True))

    def given(rows: Examples) -> Floats:
        return products(exposed, plain, rows) * products(kept.rules, kept, rows)

    examples = at_risk(examples, given(examples), monitor)
    rows, weights = training_rows(examples, options, monitor)
    exposures, rules = given(rows), []
    if count_varied(rows.labels / exposures) > 1:
        loss = TweedieLoss(rows, weights, exposures)
        rows = rows.with_columns(each for each in rows.table.columns if each.name != rows.exposure)
        terms = ScorecardTerms(rows, binned_for(rows, options), options.crisp)
        for condition, points, reach in terms_to_round(
            fitted_scorecard(loss, terms, options, monitor), terms
        ):
            if (factor := roundest(math.exp(points), math.exp(points) * -math.expm1(-reach))) != 1:
                rules.append(factor_rule(condition, factor))
    base = base_rate(examples, given(examples) * products(rules, plain, examples), [*exposed, *kept.rules])
    return Stage("product", (factor_rule(None, base), *exposed, *rules))


def products(rules: Sequence[Rule], context: RuleSet, examples: Examples) -> Floats:
    if not rules:
        return np.ones(examples.row_count)
    return results_of(Stage("product", tuple(rules)), context, examples.table)


def at_risk(examples: Examples, given: Floats, monitor: Monitor) -> Examples:
    """The rows that are `given` a factor above 0. No other factor can change what the rest get."""
    rows = np.flatnonzero(given > 0)
    if not len(rows):
        fault = (
            "the kept factors, or " + option("exposure") + ", make every row 0 or leave it without an amount"
        )
        raise KbError("no-rows", fault)
    if lost := np.count_nonzero(~(given > 0) & (examples.labels > 0)):
        text = f"Left out {counted(int(lost), 'row')} with an amount, which a fixed factor rules out."
        monitor.note(Note("rows-not-at-risk", text))
    return examples if len(rows) == examples.row_count else examples.take(rows)


def base_rate(examples: Examples, products: Floats, fixed: Sequence[Rule]) -> float:
    """The round factor that makes these products, kept in the target's range, add up to the amounts."""
    target, weights = examples.target, examples.weights
    wanted = float(np.average(examples.labels, weights=weights))
    base = wanted / float(np.average(products, weights=weights))
    lowest, highest = target.lowest or 0.0, ceiling_for(fixed, examples)
    for _ in range(_MOST_STEPS if lowest < wanted < highest else 0):
        lacking = wanted / float(np.average((base * products).clip(lowest, highest), weights=weights))
        if math.isclose(lacking, 1):
            break
        base *= lacking
    return roundest(base, TOTAL_SHARE * base)
