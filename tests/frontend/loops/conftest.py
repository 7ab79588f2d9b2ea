import pytest

from tests.frontend.speeds import eagerly


@pytest.fixture
def engine(engine):
    """It never plans, since a plan would unroll the loops that these tests compile."""
    with eagerly(engine):
        yield engine
