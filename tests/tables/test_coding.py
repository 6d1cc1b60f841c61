import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.tables.cells.untyped import encode
from kb.tables.coding import code_few_texts

ALIKE = st.builds(
    lambda before, odd, after: "a" * before + odd + "a" * after,
    *[st.integers(0, 17), st.text("b\0é", max_size=1), st.integers(0, 17)],
)


def check(cells, kind):
    coded = encode(pa.array(["skipped", *cells], kind)[1:])
    texts = [cell for cell in dict.fromkeys(cells) if cell is not None]
    assert list(coded.texts) == texts
    assert coded.codes.tolist() == [-1 if cell is None else texts.index(cell) for cell in cells]


@given(st.lists(st.none() | ALIKE), st.sampled_from([pa.string(), pa.large_string()]))
def test_texts_are_numbered_as_they_first_come(cells, kind):
    check(cells * 2, kind)


@pytest.mark.parametrize(
    ("form", "count", "by_kernel"),
    [
        ("c{}", 200, True),
        ("c{}", 300, False),
        ("the same {:02} the same", 5, True),
        ("the same {:02} the same", 30, False),
    ],
)
def test_many_texts_and_texts_that_differ_only_in_the_middle(form, count, by_kernel):
    cells = [form.format(number) for number in range(count)] * 2
    assert (code_few_texts(pa.array(cells)) is not None) == by_kernel
    check(cells, pa.string())
