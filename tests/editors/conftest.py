"""VS Code and its browser, for the modules that have one `project` for all their tests."""

import pytest

from tests.support.code_server import CodeServer
from tests.support.vscode import chromium


@pytest.fixture(scope="module")
def code_server(project):
    with CodeServer(project.path.with_name("code-server"), project.env) as server:
        yield server


@pytest.fixture(scope="module")
def browser(code_server):
    with chromium() as browser:
        yield browser
