"""The three published classifiers with their default settings, in vectorised NumPy on whole matrices.

Each has `fit_predict(train, labels, is_category, test) -> classes`. Rows are doubles, NaN where missing.
"""
