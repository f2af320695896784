import pytest

from agentd.memory.store import Memory
from agentd.settings.trust import TrustFile
from tests.support.project import CART


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "checkout"
    root.mkdir()
    (root / "cart.py").write_text(CART)
    return root


@pytest.fixture
def memory(root, tmp_path):
    return Memory(root, tmp_path / "state", TrustFile(tmp_path / "user", root))
