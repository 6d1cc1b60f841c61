import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.tables.digits import read_numbers

PLAIN = st.from_regex(r"-?([0-9]{1,7}\.?[0-9]{0,8}|\.[0-9]{1,15})", fullmatch=True)


@given(st.lists(st.none() | st.just("") | PLAIN), st.sampled_from(".,"), st.booleans())
def test_plain_numbers_are_read_as_python_reads_them(cells, mark, is_large):
    spelled = [cell and cell.replace(".", mark) for cell in cells]
    text = pa.array(["skipped", *spelled], pa.large_string() if is_large else pa.string())[1:]
    assert read_numbers(text, mark).tobytes() == np.array([float(cell or "nan") for cell in cells]).tobytes()


@given(st.text("09.,-+e/: ", min_size=1, max_size=5))
def test_no_other_cell_is_read(cell):
    is_plain = re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", cell) is not None
    assert (read_numbers(pa.array(["1", cell, "2"]), ".") is not None) == is_plain


@pytest.mark.parametrize(("cell", "mark"), [("9007199254740993", "."), ("1" * 40, "."), ("1.234", "")])
def test_long_numbers_and_doubtful_marks_are_left_alone(cell, mark):
    assert read_numbers(pa.array([cell]), mark) is None


def test_the_bytes_under_a_null_do_not_count():
    text = pa.Array.from_buffers(pa.string(), 2, [pa.py_buffer(b"\1"), *pa.array(["1", "2"]).buffers()[1:]])
    np.testing.assert_array_equal(read_numbers(text, "."), [1, np.nan])
