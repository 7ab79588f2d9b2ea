"""Sets up a process that will load the kernels."""

import os

from tensorwire.core import garbage


def prepare_process() -> None:
    # BLAS runs on one thread. Saying so before it loads keeps it from starting idle ones.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    garbage.wait_for_imports()
