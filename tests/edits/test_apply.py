"""Apply and undo, with and without a commit, in real repositories."""

import errno
import os
import shutil
import tempfile
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentd.errors import AgentdError, UsageError
from agentd.git.checkout import Checkout
from agentd.git.run import Git
from agentd.proposals import apply as applying
from agentd.proposals.apply import undo
from agentd.proposals.journal import is_applied, recover
from agentd.proposals.merge import Conflict, merge_trees
from tests.support.user import User

TEXT = "".join(f"line {number}\n" for number in range(1, 10))
TOP, BOTTOM = TEXT.replace("line 1", "top"), TEXT.replace("line 9", "bottom")
BOTH = TOP.replace("line 9", "bottom")
LINK, RUNS = "120000", "100755"


@pytest.fixture
def user(tmp_path, env):
    user = User.create(tmp_path / "repo", env)
    user.commit({"a.txt": TEXT, "src/b.txt": "b\n", ".gitignore": "*.log\nbuild\n"})
    with closing(user.repository):
        yield user


def test_apply_and_undo_keep_a_files_extended_attributes(user):
    file = user.path / "a.txt"
    try:
        os.setxattr(file, "user.tag", b"red")
    except (AttributeError, OSError):
        pytest.skip("extended attributes cannot be set here")
    user.propose({"a.txt": TOP})

    user.apply()
    assert (user.read("a.txt"), os.getxattr(file, "user.tag")) == (TOP, b"red")

    user.undo()
    assert (user.read("a.txt"), os.getxattr(file, "user.tag")) == (TEXT, b"red")


def test_a_proposal_merges_with_later_work_and_leaves_index_refs_and_stash_alone(user):
    user.write({"src/b.txt": "stashed\n"})
    user.git("stash")
    user.write({"untracked.txt": "mine\n"})
    user.propose({"a.txt": TOP, "untracked.txt": "ours\n"})
    user.write({"a.txt": BOTTOM})
    user.git("add", "a.txt")
    index, refs = (user.path / ".git/index").read_bytes(), user.git("for-each-ref")

    applied = user.apply()

    assert (applied.paths, applied.commit) == (["a.txt", "untracked.txt"], None) and is_applied(user.folder)
    assert (user.read("a.txt"), user.read("untracked.txt")) == (BOTH, "ours\n")
    assert ((user.path / ".git/index").read_bytes(), user.git("for-each-ref")) == (index, refs)


def test_every_kind_of_change_is_applied_and_undone(user):
    (user.path / "link").symlink_to("src")
    (user.path / "empty").mkdir()
    user.write({"run": "run\n", "file": "file\n", "old/deep/c": "c\n", "logo": b"\0\1"})
    for path, mode in {"a.txt": 0o600, "run": 0o640, "old": 0o770}.items():
        (user.path / path).chmod(mode)
    removed = dict.fromkeys(["a.txt", "src/b.txt", "file", "link", "old/deep/c"])
    added = {"new/moved.txt": TOP, "src": "src\n", "file/in": "", "link/in": "x", "empty/-é \n\udcff": (RUNS, "odd")}
    user.propose({**removed, **added, "run": (RUNS, "run\n"), "logo": b"\0\2", "to": (LINK, "../nowhere")})
    before = user.files()

    paths = user.apply().paths

    assert user.checkout.working_tree() == user.head and not (user.path / "old").exists()
    assert (user.mode("new/moved.txt"), user.mode("run")) == (0o600, 0o750)
    assert user.undo() == paths and user.files() == before and not is_applied(user.folder)


def test_a_conflict_names_its_files_and_changes_nothing_whatever_the_merge_settings(user, env):
    Path(env["HOME"], ".config/git").mkdir(parents=True)
    Path(env["HOME"], ".config/git/attributes").write_text("* merge=union\n")
    user.write({".git/info/attributes": "* merge=union\n", ".gitattributes": "* merge=union\n"})
    user.git("config", "merge.default", "union")
    user.propose({"a.txt": TOP, "src/b.txt": "fine\n", "new": "file\n"})
    user.write({"a.txt": TEXT.replace("line 1", "mine"), "new/inner": "folder\n"})

    with user.unchanged_by(Conflict, "a.txt, new") as raised:
        user.apply()
    assert (raised.value.paths, raised.value.exit_code) == (["a.txt", "new"], 1)


def test_a_renamed_file_is_followed_but_a_renamed_folder_is_not_guessed(user):
    user.git("config", "merge.directoryRenames", "true")
    ours = user.tree("HEAD", {"a.txt": None, "z.txt": TEXT, "src/b.txt": None, "lib/b.txt": "b\n"})
    theirs = user.tree("HEAD", {"a.txt": TOP, "src/new.txt": "new\n"})

    merged = merge_trees(user.repository, "HEAD", ours, theirs)

    assert merged == user.tree(ours, {"z.txt": TOP, "src/new.txt": "new\n"})


@pytest.mark.parametrize(
    ("proposed", "command", "blamed"),
    [
        ({"x.log": "new"}, "echo mine >x.log", "x.log"),
        ({"new": "new"}, "echo mine >new", "new"),
        ({"new": "new"}, "mkfifo new", "new"),
        ({"build": "new"}, "mkdir build; echo mine >build/out", "build"),
        ({"build/out": "new"}, "echo mine >build", "build"),
        ({"build/out": "new"}, "mkdir ../outside; ln -s ../outside build", "build"),
        ({"src/new": "new"}, "mv src ../outside; ln -s ../outside src", "src"),
        ({"src/b.txt": None, "src": "new"}, "echo mine >src/x.log", "src"),
        ({"a.txt": TOP}, "git update-index --skip-worktree a.txt; echo mine >>a.txt", "a.txt"),
        ({"src/b.txt": "new"}, "git sparse-checkout set other", "src/b.txt"),
    ],
)
def test_what_is_in_the_way_is_never_overwritten(user, proposed, command, blamed):
    user.propose({"0.txt": "fine\n", **proposed})
    assert user.run("sh", "-ec", command).returncode == 0

    with user.unchanged_by(Conflict) as raised:
        user.apply()
    assert raised.value.paths == [blamed]


@pytest.mark.parametrize("moment", ["merge_for_user", "carry_out"])
def test_a_file_saved_during_an_apply_is_kept(user, monkeypatch, moment):
    then = getattr(applying, moment)

    def save_first(*arguments, **options):
        user.write({"src/b.txt": "saved\n"})
        return then(*arguments, **options)

    user.propose({"a.txt": TOP, "src/b.txt": "new\n"})
    monkeypatch.setattr(applying, moment, save_first)

    with pytest.raises(Conflict, match=r"src/b\.txt"):
        user.apply()
    assert (user.read("a.txt"), user.read("src/b.txt")) == (TEXT, "saved\n")


@pytest.mark.parametrize("name", [".git", ".GIT", ".git.", ".g\u200cit", "..", "submodule"])
def test_submodules_and_paths_in_git_are_refused(user, name):
    user.base = user.repository.empty_tree
    entry = (
        f"160000 commit {user.git('rev-parse', 'HEAD')}"
        if name == "submodule"
        else f"40000 tree {user.git('rev-parse', 'HEAD:src')}"
    )
    user.head = user.repository.git.text("mktree", stdin=f"{entry}\t{name}\n".encode())

    with user.unchanged_by(AgentdError, "the proposal changes"):
        user.apply()


@pytest.mark.parametrize(
    ("autocrlf", "on_disk", "expected", "created"),
    [
        ("true", "a\r\nb\r\n", "a\r\nb\r\nc\r\n", "new\r\n"),
        ("true", "a\nb\n", "a\nb\nc\n", "new\r\n"),
        ("input", "a\r\nb\r\n", "a\r\nb\r\nc\r\n", "new\n"),
        ("true", "a\nb\r\n", "a\nb\r\nc\r\n", "new\r\n"),
    ],
)
def test_a_file_keeps_its_line_endings_and_a_new_one_gets_the_users(user, autocrlf, on_disk, expected, created):
    user.git("config", "core.autocrlf", autocrlf)
    user.write({"a.txt": on_disk})
    user.propose({"a.txt": "a\nb\nc\n", "new.txt": "new\n"})

    user.apply()

    assert (user.read("a.txt"), user.read("new.txt")) == (expected, created)


def test_content_goes_through_the_users_filters(user):
    user.git("config", "filter.case.clean", "tr A-Z a-z")
    user.git("config", "filter.case.smudge", "tr a-z A-Z")
    user.write({".gitattributes": "a.txt filter=case\n", "a.txt": TEXT.upper()})
    user.propose({"a.txt": TOP})

    user.apply()

    assert user.read("a.txt") == TOP.upper()


def test_undo_keeps_later_edits_even_across_a_rename_and_a_gc(user):
    user.write({"draft.txt": TEXT.upper()})
    user.propose({"a.txt": (RUNS, TOP), "draft.txt": None, "new/final.txt": TEXT.upper()})
    user.apply()
    user.write({"a.txt": BOTH, "new/final.txt": BOTTOM.upper(), "new/mine.txt": "mine\n"})
    (user.path / "a.txt").chmod(0o700)
    user.git("gc", "--quiet", "--prune=now")

    assert user.undo() == ["a.txt", "draft.txt", "new/final.txt"]

    assert (user.read("a.txt"), user.mode("a.txt"), user.read("draft.txt")) == (BOTTOM, 0o600, BOTTOM.upper())
    assert os.listdir(user.path / "new") == ["mine.txt"]


def test_undo_reverses_only_what_the_apply_did(user):
    user.propose({"a.txt": TOP, "src/b.txt": "new\n"})
    user.write({"a.txt": TOP})
    user.apply()
    assert user.undo() == ["src/b.txt"] and user.read("a.txt") == TOP


def test_an_undo_that_would_lose_later_edits_changes_nothing(user):
    user.propose({"a.txt": TOP, "new.txt": "new\n", "src/b.txt": "fine\n"})
    user.apply()
    user.write({"a.txt": TOP.replace("top", "mine"), "new.txt": "new\nmine\n"})

    with user.unchanged_by(Conflict, "a.txt, new.txt"):
        user.undo()


def test_apply_and_undo_take_turns_in_one_checkout(user):
    user.propose({"a.txt": TOP})
    with pytest.raises(UsageError, match="not applied"):
        user.undo()
    user.apply()
    with pytest.raises(UsageError, match="applied already"):
        user.apply()
    with pytest.raises(UsageError, match="was applied in"):
        undo(user.repository, Checkout(Git(user.path / ".git", user.path / "src")), user.folder)
    assert user.undo() == user.apply().paths == ["a.txt"]


def test_a_sha256_repository_with_no_commit_works(tmp_path, env):
    user = User.create(tmp_path / "repo", env, "--object-format=sha256")
    user.write({"mine.txt": "mine\n"})
    user.propose({"a.txt": TEXT})

    assert user.apply("Begin").commit == user.git("rev-parse", "HEAD")
    assert user.git("status", "--short") == "?? mine.txt"
    user.write({"a.txt": None})
    assert user.undo() == []


def test_a_commit_holds_only_the_proposal_and_is_the_users_own(user):
    user.write({"a.txt": BOTTOM, "staged.txt": "staged\n", ".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    user.git("add", "--all")
    (user.path / ".git/hooks/reference-transaction").chmod(0o755)
    user.write({"a.txt": BOTTOM.replace("line 5", "unstaged"), "untracked.txt": "mine\n", "intended.txt": "mine\n"})
    user.git("add", "--intent-to-add", "intended.txt")
    user.propose({"a.txt": BOTH.replace("line 5", "unstaged"), "src/b.txt": None, "src": "new\n"})
    user.checkout = Checkout(user.checkout.git.with_env(GIT_AUTHOR_NAME="Author"))
    status, tree = user.git("status", "--short"), user.tree("HEAD", {"a.txt": TOP, "src/b.txt": None, "src": "new\n"})

    commit = user.apply("Mend the top\n\nBecause.").commit

    assert user.git("log", "-1", "--format=%H %T %an %cn %B") == f"{commit} {tree} Author Test Mend the top\n\nBecause."
    assert user.git("status", "--short") == status and user.git("show", ":a.txt") == BOTH.strip()
    user.undo()
    assert user.git("rev-parse", "HEAD") == commit and user.read("src/b.txt") == "b\n"


def test_a_commit_is_signed_if_the_users_are(user, tmp_path):
    signer = tmp_path / "signer"
    signer.write_text("#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature\n")
    signer.chmod(0o755)
    user.git("config", "commit.gpgSign", "true")
    user.git("config", "gpg.program", str(signer))
    user.propose({"a.txt": TOP})

    assert "gpgsig signature" in user.git("cat-file", "commit", user.apply("Mend").commit)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("git rm -q --cached a.txt; git commit -qm Untrack", "apart from your own work: a.txt"),
        ("echo mine >a.txt; git add a.txt; git show HEAD:a.txt >a.txt", "apart from your own work: a.txt"),
        ("git rev-parse HEAD >.git/MERGE_HEAD", "merge is in progress"),
        ("mkdir .git/rebase-merge", "rebase is in progress"),
        ("git checkout -q --detach", "no branch"),
        ("git config commit.gpgSign true; git config gpg.program false", "sign"),
        ("git config user.name ''", "empty ident"),
        ("touch .git/index.lock", "index.lock"),
        ("touch .git/refs/heads/main.lock", "main.lock"),
    ],
)
def test_a_commit_that_cannot_be_made_changes_nothing_and_says_why(user, command, said):
    user.propose({"a.txt": TOP, "new/c.txt": "c\n"})
    assert user.run("sh", "-ec", command).returncode == 0

    with user.unchanged_by(AgentdError, said):
        user.apply("Mend")


class Crash(BaseException):
    """Like a kill: nothing gets to tidy up after it."""


@contextmanager
def interrupted(user, error, at):
    """Fail the write with that number, be it to a file, the journal, the index or the branch."""
    writes = count()

    def failing(real, counts):
        def call(*arguments, **options):
            if counts(arguments) and next(writes) == at:
                raise error
            return real(*arguments, **options)

        return call

    def is_ours(arguments):
        return any(str(argument).startswith((f"{user.path}/", f"{user.folder}/")) for argument in arguments)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "mkdir", "rmdir", "symlink", "chmod"):
            patch.setattr(os, name, failing(getattr(os, name), is_ours))
        patch.setattr(os, "fsync", failing(os.fsync, bool))
        patch.setattr(Git, "run", failing(Git.run, lambda arguments: arguments[1] in ("update-index", "update-ref")))
        yield


@pytest.mark.parametrize("error", [Crash(), OSError(errno.ENOSPC, "No space left on device")], ids=["crash", "full"])
@pytest.mark.parametrize("action", ["apply", "undo", "commit"])
def test_an_interruption_at_any_write_leaves_all_or_nothing(user, monkeypatch, error, action):
    user.propose({"a.txt": TOP, "src/b.txt": None, "new/link": (LINK, "../a.txt")})
    if action == "undo":
        user.apply()
    before, was_applied, planned = user.everything(), is_applied(user.folder), []
    with monkeypatch.context() as patch:  # The plan is the same each time, so it is made once.
        patch.setattr(applying, "carry_out", lambda *plan: planned.extend(plan))
        user.undo() if action == "undo" else user.apply("Mend" if action == "commit" else None)

    for at in count():
        with interrupted(user, error, at), suppress(type(error)):
            applying.carry_out(*planned)
        if isinstance(error, Crash) or action == "commit":
            recover(user.folder)
        if is_applied(user.folder) != was_applied:
            break
        assert user.everything() == before, at

    assert at > 8 and user.checkout.working_tree() == (user.base if was_applied else user.head)
    assert (user.git("status", "--short") == "") == (action != "apply")


@pytest.mark.parametrize("stopped_by", [Crash, PermissionError])
def test_recovery_keeps_what_the_user_has_changed_since(user, monkeypatch, stopped_by):
    replace, stopped = os.replace, []

    def stop_from_the_last_file_on(source, target):
        if stopped or target == user.path / "z.txt":
            stopped.append(target)
            raise stopped_by
        replace(source, target)

    user.propose({"a.txt": TOP, "src/b.txt": "new\n", "z.txt": "z\n"})
    with monkeypatch.context() as patch, pytest.raises(Crash if stopped_by is Crash else AgentdError):
        patch.setattr(os, "replace", stop_from_the_last_file_on)
        user.apply()
    user.write({"a.txt": "mine\n"})

    assert recover(user.folder) == ["a.txt"] and not is_applied(user.folder) and recover(user.folder) is None
    assert user.git("status", "--short") == "M a.txt" and user.read("a.txt") == "mine\n"


def test_a_failed_write_is_an_error_that_says_nothing_changed(user):
    user.propose({"a.txt": TOP})
    read_only = OSError(errno.EROFS, "Read-only file system")

    with user.unchanged_by(AgentdError, "nothing was changed.*Read-only"), interrupted(user, read_only, 4):
        user.apply()


LINES = st.lists(st.tuples(st.sampled_from([b"a", b"b", b"\xe9", b""]), st.sampled_from([b"\n", b"\r\n", b"\r"])))
CONTENT = st.binary(max_size=8) | LINES.map(lambda lines: b"".join(map(b"".join, lines)))
MINE = st.dictionaries(st.sampled_from(["a", "b", "d/e"]), st.tuples(CONTENT, st.sampled_from([0o600, 0o664, 0o755])))
THEIRS = st.dictionaries(
    st.sampled_from(["a", "b", "d/e", "f/g"]),
    st.none() | st.tuples(st.sampled_from(["100644", RUNS]), CONTENT) | st.just((LINK, "a")),
    min_size=1,
)


@settings(max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(MINE, THEIRS, st.sampled_from(["false", "true", "input"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
@pytest.mark.long
def test_apply_then_undo_restores_bytes_and_modes(tmp_path, env, mine, theirs, autocrlf, ending, edits_later):
    user = User.create(Path(tempfile.mkdtemp(dir=tmp_path), "repo"), env, "--template=")
    user.git("config", "core.autocrlf", autocrlf)
    user.write({"shared": TEXT.replace("\n", ending)} | {path: data for path, (data, _) in mine.items()})
    for path, (_, mode) in mine.items():
        (user.path / path).chmod(mode)
    user.propose({"shared": TOP.replace("\n", ending if autocrlf == "false" else "\n"), **theirs})
    expected = user.files()

    user.apply()
    assert user.read("shared") == TOP.replace("\n", ending)
    if edits_later:
        user.write({"shared": BOTH.replace("\n", ending), "later": "later"})
        expected["shared"] = expected["shared"][0], BOTTOM.replace("\n", ending).encode()
        expected["later"] = user.files()["later"]
    user.undo()

    assert user.files() == expected
    user.repository.close()
    shutil.rmtree(user.path.parent)
