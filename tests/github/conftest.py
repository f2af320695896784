import json
from contextlib import closing

import pytest

from tests.support.direct import Direct
from tests.support.github import DESCRIPTION, TOKEN, GitHub


@pytest.fixture(scope="session")
def description():
    if not DESCRIPTION.exists():
        pytest.skip("run scripts/install-github-description")
    return json.loads(DESCRIPTION.read_bytes())


@pytest.fixture
def project(project):
    return Direct.of(project)


@pytest.fixture
def github(description, project, monkeypatch):
    """A pull request from the branch `topic`, which is checked out."""
    monkeypatch.setattr(
        "github.Requester.Requester._Requester__deferRequest", lambda self, verb: None
    )  # A second a write.
    project.git("switch", "--quiet", "--create", "topic")
    with closing(GitHub(description, project)) as server:
        project.env |= {"GITHUB_API_URL": server.url, "GITHUB_REPOSITORY": "acme/shop", "GITHUB_TOKEN": TOKEN}
        yield server
    assert server.invalid == []
