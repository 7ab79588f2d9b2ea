"""What the store's tests share."""

import os

import pytest

from tensorwire.store import s3
from tests.store.mock_bucket import MockBucket


@pytest.fixture
def bucket(monkeypatch):
    # The user's own account and proxy must play no part.
    for name in [*os.environ]:
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(s3, "_FIRST_PAUSE_S", 0.001)
    with MockBucket() as mock:
        for name, value in mock.environment().items():
            monkeypatch.setenv(name, value)
        yield mock
