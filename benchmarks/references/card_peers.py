"""Runs optbinning or FasterRisk on saved folds, and prints each fold's AUC and CPU seconds of fitting.

It runs in the peers' own environment, without kb: `card_peers.py PEER TERMS FOLD.npz ...`.
"""

import json
import sys
import time

import numpy as np
from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer
from optbinning import BinningProcess
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

BEST_VARIABLES = 12


def optbinning(values, labels, is_category):
    names = [f"x{index}" for index in range(values.shape[1])]
    binning = BinningProcess(
        names,
        categorical_variables=[name for name, own in zip(names, is_category, strict=True) if own],
        selection_criteria={"iv": {"strategy": "highest", "top": BEST_VARIABLES}},
    )
    model = LogisticRegression(max_iter=1000).fit(binning.fit_transform(values, labels), labels)
    return lambda rows: model.decision_function(binning.transform(rows))


def fasterrisk(values, labels, is_category):
    """Learns from a flag for each category and for each decile of a number."""
    levels = [
        np.unique(cells[~np.isnan(cells)] if own else np.nanquantile(cells, np.arange(1, 10) / 10))
        for cells, own in zip(values.T, is_category, strict=True)
    ]

    def flags(rows):
        tests = (np.equal if own else np.less_equal for own in is_category)
        return np.hstack([test(rows[:, [at]], levels[at]) for at, test in enumerate(tests)]).astype(float)

    optimiser = RiskScoreOptimizer(flags(values), 2.0 * labels - 1, k=int(sys.argv[2]))
    optimiser.optimize()
    model = RiskScoreClassifier(*(each[0] for each in optimiser.get_models()))
    return lambda rows: model.predict_prob(flags(rows))


def measured(fit, path):
    values, labels, test_values, test_labels, is_category = np.load(path).values()
    start = time.process_time()
    predict = fit(values, labels, is_category)
    seconds = time.process_time() - start
    return 100 * roc_auc_score(test_labels, predict(test_values)), seconds


if __name__ == "__main__":
    peer = {"optbinning": optbinning, "FasterRisk": fasterrisk}[sys.argv[1]]
    print(json.dumps([measured(peer, path) for path in sys.argv[3:]]))
