import pytest

from tensorwire.passes import search
from tensorwire.search.cache import SKETCHES


@pytest.fixture(autouse=True, scope="module")
def _small_matrices_are_sketched():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "LEAST_ELEMENTS", 0)
        patch.setattr(SKETCHES, "most_bytes", 1 << 28)
        patch.setattr(SKETCHES, "_kept", {})
        yield
