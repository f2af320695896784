import pytest

from tests.support.direct import Direct


@pytest.fixture
def keyless(keyless):
    return Direct.of(keyless)
