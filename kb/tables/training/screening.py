"""Finds columns that are no use to learn from, numbers that are codes, and columns that leak the target."""

import re

import numpy as np

from kb.engine.table import Array, Codes, Column, Floats, Table
from kb.tables.cells.spelling import MISSING_WORDS
from kb.tables.cells.untyped import Coded

EMPTY, CONSTANT, IDENTIFIER, FREE_TEXT = "empty", "constant", "an identifier", "free text"
SUBJECT = "an identifier that repeats over several rows"
WORKED_OUT = "a value that the rules work out"

NEARLY_ALL = 0.9
"""The share of distinct values from which a column counts as hardly repeating."""
_FEWEST_ROWS = 5
"""In a smaller table, no column is taken for an identifier."""
_ENOUGH_ROWS = 20
"""In a smaller table, a pattern may well be chance, so only the surest signs count."""
_LEAK_TRIAL_ROWS = 256
"""Nearly every column fails the leak test on this many rows, which saves sorting them all."""
_MOSTLY_DISTINCT, _MANY_VALUES = 0.7, 20
"""From this share of distinct values, and past this many, text is an identifier, as titles are."""
_FEWEST_SUBJECTS = 6
_MOST_ROWS_A_SUBJECT = 10
"""Under a name such as `store_id`, values with more rows each than this are taken for categories."""
_LEAST_SERIAL = 100_000
"""Rising whole numbers of one length, from this size on, are serial numbers under any name."""
_DAYS_OF_A_LIFETIME, _RECENT_DAYS = (3_654, 54_789), (40_179, 49_310)
"""The years 1910 to 2050 and 2010 to 2035, as a spreadsheet counts days."""
_FEWEST_CODES, _LEAST_ROWS_A_CODE = 12, 5
_ROUGH = 2.5
"""Codes' neighbours typically differ by the root of this many standard errors. By chance it is under 0.5."""
_MOST_SUMMED = 100
"""In a wider table, no sum of columns is looked for."""

_NAMES_A_DATE = re.compile(r"(?i:(^|[\W_])(date|dob|born)($|[\W_]))|[a-z]Date$|日期")
_PEOPLE = "subject|subj|patient|participant|respondent|person|customer|client|applicant|borrower"
_OWNERS = f"{_PEOPLE}|pat|pt|cust|user|member|account|acct|student|employee|emp|household|hh"
_RECORDS = f"{_OWNERS}|record|case|loan|order|invoice|policy|claim|ticket|serial|transaction|application|id"
_NUMBER = r"[\W_]*(?:id|no|nr|num|nbr|number|code|#)\.?"
_NAMES_A_SUBJECT = re.compile(rf"(?:{_OWNERS}|id){_NUMBER}|{_PEOPLE}|u?subjid|[pu]?id|mrn|ssn", re.IGNORECASE)
_ENDS_IN_ID = re.compile(r"(?i:[\W_]id$)|[a-z]I[Dd]$")
_NAMES_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|index|idx|row|rowid)\.?$|^id[\W_]|^#$|^unnamed: \d+$"
    rf"|(?:{_RECORDS}){_NUMBER}$|^(?:{_NAMES_A_SUBJECT.pattern}|serial|seqn|ident|identifier)$)"
    r"|[a-z]I[Dd]$|编号|序号"
)


def unusable_text(coded: Coded) -> str | None:
    """IDENTIFIER or FREE_TEXT if a text column hardly repeats, else None."""
    counts = coded.counts()
    if len(coded.texts) <= counts.sum() / 100:
        return None
    counts = counts[[text.strip() not in MISSING_WORDS for text in coded.texts]]
    rows, distinct = counts.sum(), np.count_nonzero(counts)
    sample = coded.texts[:: 1 + len(coded.texts) // 100]
    is_wordy = sum(len(text.split()) for text in sample) >= 4 * len(sample)
    share = 1 if rows < _ENOUGH_ROWS else 0.5 if is_wordy else NEARLY_ALL
    if distinct > _MANY_VALUES:
        share = min(share, _MOSTLY_DISTINCT)
    if rows >= _FEWEST_ROWS and distinct >= share * rows:
        return FREE_TEXT if is_wordy else IDENTIFIER
    return None


def unusable(column: Column) -> str | None:
    """EMPTY, CONSTANT or None. One value beside empty cells is a tick box, and not constant."""
    known = column.known()
    if not known.any():
        return EMPTY
    return CONSTANT if known.all() and column.values.min() == column.values.max() else None


def numbers_the_rows(column: Column, is_first: bool) -> bool:
    """Whether whole numbers are named as an identifier and hardly repeat, or stand first and rise."""
    values = column.values
    if column.attribute.kind != "number" or len(values) < _FEWEST_ROWS:
        return False
    if _NAMES_AN_ID.search(column.name):
        known = values[column.known()]
        are_whole = bool((known == np.floor(known)).all())
        return are_whole and len(np.unique_counts(known).counts) >= NEARLY_ALL * len(values)
    if not is_first or len(values) < _ENOUGH_ROWS:
        return False
    steps = np.diff(values)
    if values[0] in (0, 1):
        return bool((steps == 1).all())
    is_serial = values[0] >= _LEAST_SERIAL and values[-1] < 10.0 ** np.floor(np.log10(values[0]) + 1)
    return bool(is_serial and (steps > 0).all() and (values == np.floor(values)).all())


def names_subjects(column: Column) -> bool:
    """Whether the column is named as an identifier and repeats, as a patient's number does for each visit."""
    is_subject = _NAMES_A_SUBJECT.fullmatch(column.name.strip())
    if not (is_subject or _ENDS_IN_ID.search(column.name)) or column.attribute.kind in ("date", "time"):
        return False
    known = column.values[column.known()]
    if column.is_category:
        # A `subject` may also be one that is taught, so only codes count.
        are_codes = all(any(map(str.isdigit, text)) for text in column.attribute.categories)
    else:
        are_codes = bool((known == np.floor(known)).all())
    distinct = len(np.unique_counts(known).counts)
    if is_subject:
        return are_codes and distinct >= _FEWEST_SUBJECTS
    return are_codes and distinct > _MANY_VALUES and len(known) <= _MOST_ROWS_A_SUBJECT * distinct


def may_be_day_numbers(column: Column) -> bool:
    """Whether numbers look like a spreadsheet's dates that have lost their format."""
    if column.attribute.kind != "number":
        return False
    first, last = _DAYS_OF_A_LIFETIME if _NAMES_A_DATE.search(column.name) else _RECENT_DAYS
    least, greatest = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    return bool(len(column.values) >= _ENOUGH_ROWS and first <= least < greatest <= last)


def acts_as_code(column: Column, labels: Array) -> bool:
    """Whether whole numbers bear on the target one by one, as postcodes do, with no help from their order.

    The outcomes of neighbouring numbers then differ by more than chance, and nearly as much as any two do.
    """
    attribute, known = column.attribute, column.known()
    if attribute.kind != "number" or attribute.missing or attribute.percent or attribute.unit:
        return False
    values = column.values[known]
    if (values != np.floor(values)).any() or not 0 <= values.min(initial=0) <= values.max(initial=0) < 1e15:
        return False
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if not _FEWEST_CODES < len(sizes) <= len(values) / _LEAST_ROWS_A_CODE:
        return False
    if labels.dtype.kind == "f":  # Ranks keep a long tail from deciding.
        outcomes = np.sort(labels).searchsorted(labels[known]).astype(np.float64)
    else:
        outcomes = (labels[known] == np.bincount(labels).argmax()).astype(np.float64)
    means = np.bincount(places, outcomes) / sizes
    noise = ((outcomes - means[places]) ** 2).sum() / (len(values) - len(sizes))

    def typical_difference(step: int) -> float:
        return float(np.median((means - np.roll(means, step)) ** 2 / (1 / sizes + 1 / np.roll(sizes, step))))

    near = typical_difference(1)
    is_unordered = near > max(typical_difference(len(sizes) // parts) for parts in (2, 3)) / 4
    return bool(is_unordered and near > _ROUGH * noise)


def summed_columns(table: Table, amounts: Floats) -> list[str]:
    """The two or more columns of which the amount is a weighted sum, if it is one."""
    columns = [each for each in table.columns if each.attribute.kind == "number" and each.known().all()]
    rows = slice(None, None, 1 + len(amounts) // (2 * _LEAK_TRIAL_ROWS))
    if not 1 < len(columns) <= min(_MOST_SUMMED, len(amounts) - _ENOUGH_ROWS):
        return []
    with np.errstate(all="ignore"):
        values = np.array([*(each.values[rows] for each in columns), amounts[rows]])
        values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    if not np.isfinite(values[-1]).all():
        return []
    values = np.nan_to_num(values, posinf=0, neginf=0)
    factors = np.linalg.lstsq(values[:-1].T, values[-1])[0]
    names = [each.name for each, factor in zip(columns, factors, strict=True) if abs(factor) > 1e-3]
    return names if len(names) > 1 and (factors @ values[:-1] - values[-1]).std() < 1e-4 else []


def is_leak(column: Column, labels: Codes) -> bool:
    """Whether the column alone determines every row's class, by few values, by ranges, or by being blank."""
    if len(labels) < _ENOUGH_ROWS:
        return False
    known = column.known()
    if _determines(np.where(known, column.values, np.inf), labels, not column.is_category):
        return True
    if not known.all() and _blanks_tell(known, labels):
        return True
    is_mostly_known = len(labels) / 2 < int(known.sum()) < len(labels)
    return is_mostly_known and _determines(column.values[known], labels[known], not column.is_category)


def restates_amount(column: Column, amounts: Floats) -> bool:
    """Whether the column is the amount on another scale, such as its logarithm: both rank the rows alike."""
    rows = np.flatnonzero(column.known())
    if column.is_category or len(rows) < max(_ENOUGH_ROWS, len(amounts) / 2):
        return False
    rows = rows[:: 1 + len(rows) // _LEAK_TRIAL_ROWS]
    rows = rows[np.argsort(column.values[rows])]
    steps, is_new = np.diff(amounts[rows]), np.diff(column.values[rows]) != 0
    is_steady = (steps >= 0).all() or (steps <= 0).all()
    return bool(is_steady and np.count_nonzero(steps) >= _FEWEST_ROWS and not steps[~is_new].any())


def _blanks_tell(known: Array, labels: Codes) -> bool:
    """Whether a column is filled in for one class and blank for the others, or the reverse, but for slips."""
    share, shares = known.mean(), np.bincount(labels) / len(labels)
    covariances = np.bincount(labels, known) / len(labels) - share * shares
    variances = share * (1 - share) * shares * (1 - shares)
    is_close = (covariances**2 > NEARLY_ALL**2 * variances) & (variances > 0)
    return bool(is_close.any() and min(share, 1 - share) * len(labels) >= _FEWEST_ROWS)


def _determines(values: Array, labels: Codes, by_ranges: bool) -> bool:
    for step in (1 + len(labels) // _LEAK_TRIAL_ROWS, 1):
        order = np.argsort(values[::step])
        sorted_values, sorted_labels = values[::step][order], labels[::step][order]
        new_value = sorted_values[1:] != sorted_values[:-1]
        new_label = sorted_labels[1:] != sorted_labels[:-1]
        class_count = np.count_nonzero(np.bincount(sorted_labels))
        has_few_values = np.count_nonzero(new_value) < min(len(labels) / 5, NEARLY_ALL * len(order))
        has_ranges = by_ranges and np.count_nonzero(new_label) < class_count
        if (new_label & ~new_value).any() or not (has_few_values or has_ranges):
            return False
    return bool(class_count > 1)
