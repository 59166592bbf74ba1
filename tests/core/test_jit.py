import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline.core.hashing import slot_of
from tdoffline.core.jit import kernel
from tdoffline.core.sorting import stable_order

HELPER = "def scaled(x):\n    return {} * x\n"
PROGRAM = """
import sys
import numpy as np
from helper import scaled
from tdoffline.core.jit import kernel

@kernel
def total(values) -> float:
    result = 0.0
    for i in range(len(values)):
        result += scaled(values[i])
    return result

print(total(np.ones(int(sys.argv[1]))), "numba" in sys.modules)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text(HELPER.format(2))

    def run(size, cache=tmp_path / "cache"):
        env = os.environ | {"XDG_CACHE_HOME": str(cache), "TDOFFLINE_JIT": ""}
        command = [sys.executable, "-B", tmp_path / "program.py", str(size)]
        total, compiled = subprocess.check_output(command, env=env, text=True).split()
        return float(total) / size, compiled == "True"

    return run


def test_only_the_first_large_job_compiles_and_an_edit_or_damage_compiles_again(run, tmp_path):
    assert run(100) == (2, False)
    assert run(2_000_000) == (2, True)
    assert run(2_000_000) == (2, False)
    (cached,) = (tmp_path / "cache").rglob("*.o")
    cached.write_bytes(cached.read_bytes()[:200])
    assert run(2_000_000) == (2, True)
    (tmp_path / "helper.py").write_text(HELPER.format(3))
    assert run(2_000_000) == (3, True)


def test_it_runs_without_a_writable_cache(run, tmp_path):
    assert run(2_000_000, cache=tmp_path / "helper.py" / "not-a-folder") == (2, True)


@kernel
def _slots(keys, bits, slots) -> None:
    for i in range(len(keys)):
        slots[i] = slot_of(keys[i], bits)


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), st.integers(1, 31))
def test_a_table_can_pass_from_the_interpreter_to_compiled_code(keys, bits):
    slots = np.empty(len(keys), np.int64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TDOFFLINE_JIT", "always")
        _slots(np.array(keys), bits, slots)
    assert slots.tolist() == [slot_of(key, bits) for key in keys]


def test_stable_order_equals_lexsort(engine):
    keys = np.random.default_rng(0).integers(0, 6, (3, 500), dtype=np.int32)
    assert stable_order(*keys).tolist() == np.lexsort(keys[::-1]).tolist()
