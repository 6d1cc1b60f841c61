"""The two private parts of numba that kb leans on."""

import numba
import numpy as np
import pytest

from kb.engine import machine
from kb.engine.jit import kernel


def test_a_kernel_has_no_runtime_to_allocate_with():
    @kernel
    def allocate(size):
        return np.empty(size).size

    with pytest.raises(numba.TypingError, match="empty"):
        allocate(3)


def test_a_cached_kernel_loads_without_the_compiler():
    cache = machine.run._cache
    assert cache.load_overload == cache._load_overload
