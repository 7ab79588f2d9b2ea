import pytest

from tensorwire.engine import Engine


@pytest.fixture(scope="package")
def engine():
    """With default settings. Its fork server imports SciPy once, for all these tests."""
    with Engine(threads=2) as running:
        yield running
