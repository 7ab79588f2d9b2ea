"""Memory that small arrays have freed goes back to the system."""

import json
import subprocess
import sys

# In a process of its own, whose heap has no other history. A pin lies above each array, as a
# request's objects do, so the heap cannot simply shrink.
SCRIPT = """
import json, mmap
from pathlib import Path
import numpy as np
from tensorwire.core.dtypes import UINT8
from tensorwire.engine.buffers import BufferPool

def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20

def filled(nbytes):
    array = buffers.empty((nbytes,), UINT8)
    array.fill(1)
    pins.append(np.ones(1000))
    return array

buffers, pins, before, grown = BufferPool(128 << 20), [], resident(), []
for nbytes in (100_000, 10_000_000, 100_000):
    arrays = [filled(nbytes) for _ in range(100_000_000 // nbytes)]
    grown.append(resident() - before)
    del arrays
print(json.dumps(grown))
"""


def test_small_arrays_and_large_buffers_make_way_for_each_other():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    assert all(90 <= mebibytes <= 128 for mebibytes in json.loads(output)), output
