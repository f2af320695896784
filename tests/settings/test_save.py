"""Saving an allow rule into a file that the user also edits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentd.errors import UsageError
from agentd.settings.layers import LOCAL_FILE, merge, read_layers
from agentd.settings.save import save_allow_rules
from agentd.settings.trust import TrustFile


class Local:
    def __init__(self, root, state):
        self.root, self.file, self.trust = root, root / LOCAL_FILE, TrustFile(state, root / ".git")
        (root / ".git").mkdir(parents=True, exist_ok=True)

    def write(self, data):
        self.file.parent.mkdir()
        self.file.write_bytes(data)

    def save(self, *rules):
        save_allow_rules(self.root, self.root / ".git", rules, self.trust)

    def merged(self):
        return merge(read_layers({"HOME": str(self.root / "user")}, self.root), self.trust.digests())


@pytest.fixture
def local(tmp_path):
    return Local(tmp_path / "checkout", tmp_path / "state")


def test_a_new_file_takes_effect_at_once_and_git_does_not_see_it(repo, tmp_path):
    local = Local(repo.path, tmp_path / "state")
    rules = ['Bash(echo "é\\n")', "Edit(docs/**)"]

    local.save(*rules)
    local.save(rules[0])

    assert local.merged().settings.permissions.allow == rules
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{}", '{"permissions": {"allow": ["Edit"]}}'),
        ("// Mine.", '// Mine.\n{\n  "permissions": {\n    "allow": [\n      "Edit"\n    ]\n  }\n}\n'),
        ('{\n\t"model": "é" // ]}\n}', '{\n\t"model": "é", // ]}\n\t"permissions": {"allow": ["Edit"]}\n}'),
        ("{permissions: {'deny': []}} // End", '{permissions: {\'deny\': [], "allow": ["Edit"]}} // End'),
        ('{"permissions": {"allow": [/* ] */]}}', '{"permissions": {"allow": [/* ] */"Edit"]}}'),
        (
            '// Top\n{"permissions": {"allow": [\n    "Read", // Why.\n]}}\n',
            '// Top\n{"permissions": {"allow": [\n    "Read", // Why.\n    "Edit",\n]}}\n',
        ),
    ],
)
def test_comments_and_layout_stay(local, before, after):
    local.write(before.encode())
    local.save("Edit")
    assert local.file.read_bytes().decode() == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_the_mark_the_line_endings_and_the_mode_stay(local, encoding, newline):
    def file(rules):
        return f'\ufeff{{"permissions": {{"allow": [ // Mine.\n  {rules}\n]}}}}'.replace("\n", newline).encode(encoding)

    local.write(file('"Read"'))
    local.file.chmod(0o600)

    local.save("Edit")

    assert local.file.read_bytes() == file('"Read",\n  "Edit"')
    assert local.file.stat().st_mode & 0o777 == 0o600


def test_nothing_else_in_the_file_becomes_trusted(local):
    local.write(b'{"checks": ["make"], "permissions": {"allow": ["Bash", "Read"]}}')

    local.save("Edit", "Read")

    assert local.merged().settings.permissions.allow == ["Read", "Edit"]
    assert [claim.value for claim in local.merged().untrusted] == ["make", "Bash"]


def test_rules_saved_at_the_same_time_are_all_kept(local):
    rules = [f"Bash(make {number})" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(local.save, rules))
    assert sorted(local.merged().settings.permissions.allow) == rules


@pytest.mark.parametrize("target", ["../elsewhere", ".git"])
def test_a_link_that_leaves_the_checkout_is_refused(local, target):
    (local.root / target).mkdir(exist_ok=True)
    local.file.parent.symlink_to(target)

    with pytest.raises(UsageError, match="leaves the checkout"):
        local.save("Edit")

    assert list((local.root / target).iterdir()) == []


def test_a_broken_file_is_left_alone(local):
    local.write(b'{"permissions": ')
    with pytest.raises(UsageError, match="not valid JSON"):
        local.save("Edit")
    assert (local.file.read_bytes(), local.trust.digests()) == (b'{"permissions": ', frozenset())
