"""Small random tables, and reducts found from their definitions by brute force."""

from itertools import product

from hypothesis import strategies as st

from kb.learners.method import Monitor, Options, read_settings
from kb.learners.reducts import find_core, list_reducts
from kb.reduction.reduce import REDUCERS


def make_reducer(method, examples, given=None, **settings):
    make, known = REDUCERS[method]
    options = Options(settings=read_settings(method, known, settings), given=given or Options().given)
    return make(examples, options, Monitor())


@st.composite
def small_tables(draw, most_columns=4):
    """Few values, so that many are inconsistent; with gaps in some. The classes are in the column y."""
    rows = draw(st.integers(2, 20))
    kinds = [[0, 1], [0, 1, 2, None], [-0.0, 0.0, 0.5, 1, 2, 3, 7, 9], ["a", "b", "c"], ["a", "b", None]]
    cells = [draw(st.sampled_from(kinds)) for _ in range(draw(st.integers(1, most_columns)))]
    names = [*(f"x{index}" for index in range(len(cells))), "y"]
    columns = (
        draw(st.lists(st.sampled_from(each), min_size=rows, max_size=rows)) for each in [*cells, "012"]
    )
    return dict(zip(names, columns, strict=True))


def all_reducts(tops, suffices):
    """Every selection that suffices while none below it does."""
    enough = [levels for levels in product(*(range(top + 1) for top in tops)) if suffices(levels)]
    return {
        levels
        for levels in enough
        if not any(other != levels and all(map(int.__le__, other, levels)) for other in enough)
    }


def check_against(reducer, expected):
    found = reducer.search().selection
    assert tuple(found.tolist()) in expected
    listed, complete = list_reducts(reducer, 1000, Monitor())
    assert complete and sorted(tuple(each.tolist()) for each in listed) == sorted(expected)
    assert find_core(reducer, found) == [at for at in range(len(found)) if all(each[at] for each in expected)]
