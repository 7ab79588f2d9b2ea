import pytest

from tests.frontend.speeds import eagerly


@pytest.fixture
def engine(engine):
    """A program that gets a plan has its loops unrolled, and none of them is native."""
    with eagerly(engine):
        yield engine
