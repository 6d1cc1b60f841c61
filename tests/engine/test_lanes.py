import math
import re

import numba
import numpy as np
import pytest

from kb.engine import buffers, lanes
from kb.engine import degrees as measures


@numba.njit
def apply_all(values, out):
    for row in range(0, len(values), lanes.LANES):
        each = lanes.load(values, row)
        lanes.store(out[0], row, lanes.exp(each))
        lanes.store(out[1], row, lanes.maximum(each, 3.0) / 7.0)
        lanes.store(out[2], row, lanes.where(each > 1.5, lanes.absolute(each), lanes.minimum(each, -2.0)))
        lanes.store(out[3], row, lanes.fill(lanes.total(each)))
        lanes.store(out[4], row, lanes.fill(lanes.popcount(each <= 0.0)))


def test_lanes_agree_with_numpy():
    values = np.random.default_rng(0).uniform(-150, 150, 6400)
    out = np.empty((5, len(values)))
    apply_all(values, out)
    by_word = values.reshape(-1, lanes.LANES)
    np.testing.assert_allclose(out[0], np.exp(values), rtol=1e-13)
    np.testing.assert_array_equal(out[1], np.maximum(values, 3) / 7)
    np.testing.assert_array_equal(out[2], np.where(values > 1.5, values, np.minimum(values, -2)))
    np.testing.assert_allclose(out[3, :: lanes.LANES], by_word.sum(axis=1), atol=1e-10)
    np.testing.assert_array_equal(out[4, :: lanes.LANES], (by_word <= 0).sum(axis=1))


@numba.njit
def apply_to_float32(values, mask, out):
    for row in range(0, len(values), lanes.FLOAT32_LANES):
        each = lanes.load_float32(lanes.start_of(values), row)
        lanes.store(out[0], row, lanes.exp(each))
        lanes.store(out[1], row, lanes.log(lanes.exp(each)))
        lanes.store(out[2], row, lanes.where(each > 1.5, lanes.square_root(each), lanes.minimum(each, -2.0)))
        lanes.store(out[3], row, lanes.fill_float32(lanes.total(each)))
        lanes.store(
            out[4], row, lanes.where_stored(lanes.load_float32_mask(lanes.start_of(mask), row), each, 0.0)
        )


def test_float32_lanes_agree_with_numpy():
    values = np.random.default_rng(0).uniform(-30, 55, 6400).astype(np.float32)
    out, chosen = np.empty((5, len(values)), np.float32), values.astype(int) % 3 == 0
    apply_to_float32(values, buffers.pack_mask(chosen), out)
    np.testing.assert_allclose(out[0], np.exp(values), rtol=1e-5)
    np.testing.assert_allclose(out[1], values, atol=1e-5)
    np.testing.assert_array_equal(
        out[2], np.where(values > 1.5, np.sqrt(abs(values)), np.minimum(values, -2))
    )
    sums = values.reshape(-1, lanes.FLOAT32_LANES).sum(axis=1)
    np.testing.assert_allclose(out[3, :: lanes.FLOAT32_LANES], sums, atol=1e-3)
    np.testing.assert_array_equal(out[4], values * chosen)


def test_no_multiply_is_fused_with_an_add():
    """Only some processors could, so the last digit would differ between them."""

    @numba.njit
    def degrees(values, centre, slope):
        each = lanes.load(values, 0)
        return lanes.total(measures.ramp(each, centre, slope) * measures.gaussian(each, centre, slope) + each)

    degrees(np.zeros(lanes.LANES), 1.0, 2.0)
    assert not re.search(r"\bv?fn?m(add|sub|la|ls)", degrees.inspect_asm(degrees.signatures[0]))


@pytest.mark.parametrize("rows", [0, 1, 63, 64, 65, 200])
def test_masks_round_trip(rows):
    chosen = np.random.default_rng(rows).random(rows) < 0.5
    masks = buffers.pack_mask(chosen)
    assert len(masks) * lanes.LANES == buffers.padded_length(rows)
    np.testing.assert_array_equal(buffers.unpack_mask(masks, rows), chosen)


@numba.njit
def apply_in_masks(values, masks, out):
    for part, mask in enumerate(masks):
        row = part * lanes.NARROW_LANES
        each = lanes.load_narrow(values, row)
        lanes.store(out[0], row, lanes.where_stored(mask, each, -1.0))
        lanes.store(out[1], row, lanes.power(each, each * -0.3, mask))
        lanes.store(out[2], row, lanes.exact_log(each, each, mask))


def test_narrow_lanes_work_only_on_the_rows_of_a_mask():
    random = np.random.default_rng(0)
    values, chosen = random.uniform(0.1, 9, 640), random.random(640) < np.linspace(-0.2, 1.2, 640)
    out = np.empty((3, len(values)))
    apply_in_masks(values, buffers.pack_mask(chosen).view(np.uint16), out)
    np.testing.assert_array_equal(out[0], np.where(chosen, values, -1))
    np.testing.assert_array_equal(out[1], np.where(chosen, [math.pow(x, x * -0.3) for x in values], values))
    np.testing.assert_array_equal(out[2], np.where(chosen, list(map(math.log, values)), values))
