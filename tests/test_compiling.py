"""Kernels get machine code, though their parts do not, and numba is left as it was."""

import subprocess
import sys

PROGRAM = """
import gc, sys
import numba, numpy as np
from anabranch.compiling import kernel, step
__name__, sys.modules["anabranch.stream"] = "anabranch.stream", sys.modules[__name__]

@step
def ones(count):
    return np.ones(count)

@kernel
def inner(count):
    return ones(count).sum()

@kernel
def outer(count):
    return inner(count) + ones(count).sum()

if sys.argv[1] == "inner":
    assert inner(3) == 3
else:
    assert outer(3) == 6 and inner(3) == 3 and inner.stats.cache_hits
    assert numba.njit(lambda count: np.ones(count).sum())(4) == 4 and gc.isenabled()
"""


def test_a_kernel_may_call_a_cached_one_and_a_users_function_still_compiles(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    for called in ("inner", "outer"):
        subprocess.run([sys.executable, path, called], check=True)
