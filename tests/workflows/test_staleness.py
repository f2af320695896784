"""Which changes to the files outdate an answer."""

import pytest

from agentd.orchestration.staleness import Changes
from agentd.protocol.looks import Look


def test_a_change_counts_only_within_what_was_looked_at(desk):
    project = desk.project
    (project.path / "link").symlink_to("src")
    project.commit({"src/a.py": "old_name\n", "src/b.py": "1\n", "dos.txt": "end\r\n", "gone.py": "1\n"})
    (project.path / "gone.py").unlink()
    project.git("add", "-A")
    project.commit({"src/a.py": "1\n", "src/new.js": "1\n", "dos.txt": "1\r\n", ".agentd/playbooks/a.yaml": "1\n"})
    old, new = project.git("rev-parse", "HEAD~", "HEAD").split()
    changes = Changes(desk.daemon.repository, old, new, in_diff=["src/a.py"])

    assert changes.affecting([Look()]) == ["dos.txt", "gone.py", "src/a.py", "src/new.js"]
    assert changes.affecting([Look(path="src/b.py"), Look(path="sr"), Look(path="src", pattern="absent")]) == []
    assert changes.affecting([Look(at="names")]) == ["gone.py", "src/new.js"]
    assert changes.affecting([Look(at="names", extension=".js")]) == ["src/new.js"]
    assert changes.affecting([Look(at="diff")]) == ["src/a.py"]
    assert changes.affecting([Look(path="src", pattern=r"old_\w+")]) == ["src/a.py"]
    assert changes.affecting([Look(pattern="end$")]) == ["dos.txt"]
    assert changes.affecting([Look(path="src", pattern="(")]) == ["src/a.py", "src/new.js"]
    assert "src/a.py" in changes.affecting([Look(path="link/a.py")])


@pytest.mark.parametrize(("looks", "outdated"), [([Look(path="gone.py")], True), ([], False)])
def test_everything_has_changed_if_the_earlier_files_are_no_longer_kept(desk, looks, outdated):
    head = desk.project.git("rev-parse", "HEAD").strip()

    assert bool(Changes(desk.daemon.repository, "1" * 40, head).affecting(looks)) == outdated
