from contextlib import closing

import pytest

from tests.support.desk import Desk


@pytest.fixture
def desk(project, model):
    with closing(Desk(project, model)) as opened:
        yield opened
