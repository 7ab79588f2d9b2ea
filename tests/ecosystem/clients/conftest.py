import functools

import pytest

from tests.ecosystem.clients.projects import INSTALLERS


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Gives a language's project, and the command of its driver."""

    @functools.cache
    def install(language):
        project = tmp_path_factory.mktemp(language)
        return project, INSTALLERS[language](project)

    return install
