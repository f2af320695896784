"""Fold a fix into the unpushed commits that introduced its findings, and take it out of them again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from agentd.errors import UsageError
from agentd.findings.evidence import introducing_commit, sighted_again
from agentd.findings.places import Place
from agentd.findings.versions import Version
from agentd.git.checkout import Checkout
from agentd.git.diff import Entry, FileDiff, changed_entries, diff_bytes
from agentd.git.repository import Repository
from agentd.git.trees import with_entries, with_hunks
from agentd.paths import state_dir
from agentd.proposals.commit import PreparedCommit, expect_idle_branch, index_changes, tree_to_commit
from agentd.proposals.conversion import Conversion
from agentd.proposals.rewrite import CannotRewrite, HistoryRewrite, holders, short, title
from agentd.store.ledger import Ledger
from agentd.store.records import Tracked
from agentd.terminal import one_line

_PUSHES_SEARCHED = 200


class _Defect(NamedTuple):
    place: Place
    """Where its code is in HEAD."""
    commit: str
    """The commit that introduced it."""


def prepare_amend(
    repository: Repository,
    checkout: Checkout,
    conversion: Conversion,
    base: str,
    head: str,
    findings: Sequence[Tracked],
    message: str | None,
) -> PreparedCommit | None:
    """Write the new history without changing anything that the user sees. Without findings, HEAD is amended."""
    git, (tip, tree) = checkout.git, tree_to_commit(repository, checkout, conversion, base, head)
    if not tip:
        raise CannotRewrite("the branch has no commit to amend")
    if tree == repository.tree(tip):
        return None
    defects = _find_defects(repository, tip, findings)
    targets = {defect.commit for defect in defects} or {tip}
    if message is not None and len(targets) > 1:
        raise UsageError(f"-m cannot be used, as the fix goes into {len(targets)} commits", "Leave it out.")
    oldest = git.text("merge-base", "--octopus", *targets)
    if destination := _pushed_to(repository, checkout, oldest):
        raise CannotRewrite(f"{title(git, oldest)} is already pushed to {destination}")
    rewrite = HistoryRewrite(repository, checkout, oldest)
    on_branch = [oldest, *git.text("rev-list", "--reverse", f"{oldest}..{tip}", "--").split()]
    # Each commit gets its files from the fixed tip, so the tip ends up exactly as `--commit` would leave it.
    trees, fixed, reached = {}, tree, set()
    for commit in on_branch:
        if commit in targets:
            reached.add(commit)
            fixed = tree if reached == targets else _part_of(repository, tip, tree, defects, reached)
        try:
            trees[commit] = rewrite.merged(commit, tip, fixed)
        except CannotRewrite:  # A change to a file that a later commit adds, such as a test, waits for that commit.
            lacking = {file.path for file in changed_entries(repository, commit, tip, renames=True) if not file.old}
            lacking -= {defect.place.path for defect in defects}
            later = {file.path: file.old for file in changed_entries(repository, tip, fixed) if file.path in lacking}
            trees[commit] = rewrite.merged(commit, tip, with_entries(repository.git, fixed, later))
    entries = index_changes(repository, checkout, tip, tree)
    replaced = rewrite.write(trees, message=message)
    notes = [_say_amended(repository, checkout, replaced[commit]) for commit in on_branch if commit in targets]
    return _prepared(rewrite, replaced, tip, "agentd apply --amend", entries, notes)


def prepare_undo(repository: Repository, checkout: Checkout, amend: PreparedCommit) -> PreparedCommit | None:
    """Bring back the commits from before an amend, with any newer ones replayed on them.

    Return None if that is no longer possible, because the amended commits were pushed or rewritten again.
    """
    git, originals = checkout.git, {new: old for old, new in amend.replaced.items()}
    oldest = next(iter(originals))
    if not all(map(repository.info, (*originals, *amend.replaced))) or _pushed_to(repository, checkout, oldest):
        return None
    branches, current = holders(git, oldest, "refs/heads"), checkout.branch()
    if not branches or (current in amend.moves and current not in branches):
        return None
    expect_idle_branch(checkout, "undo")
    if (tip := branches.get(current)) is None:
        raise UsageError(f"the proposal was amended into {short(next(iter(branches)))}", "Switch to that branch.")
    try:
        rewrite = HistoryRewrite(repository, checkout, oldest)
        replaced = rewrite.write({}, known=originals)
    except CannotRewrite as error:
        raise CannotRewrite(f"cannot undo the amend: {error.message}", "Nothing was changed.") from None
    entries = index_changes(repository, checkout, tip, repository.tree(replaced[tip]))
    return _prepared(rewrite, replaced, tip, "agentd undo", entries, ["The commits are as they were before the amend."])


def _prepared(
    rewrite: HistoryRewrite,
    replaced: dict[str, str],
    tip: str,
    subject: str,
    entries: dict[str, tuple[str, str]],
    notes: list[str],
) -> PreparedCommit:
    moves = {name: (old, replaced[old]) for name, old in rewrite.tips.items()}
    return PreparedCommit(replaced[tip], tip, subject, entries, moves, replaced, [*notes, *rewrite.remarks(replaced)])


def _pushed_to(repository: Repository, checkout: Checkout, commit: str) -> str | None:
    """Name a remote branch that has a commit, if this clone knows of one."""
    git = checkout.git
    if remotes := holders(git, commit, "refs/remotes"):
        return short(next(iter(remotes)))
    fetched = git.text("config", "--get-regexp", r"^remote\..*\.fetch$", ok=(0, 1)).splitlines()
    if all("*" in refspec for refspec in fetched):
        return None
    # A shallow or single-branch clone keeps no ref for the other branches that it pushes, but the hook saw them go.
    with closing(Ledger(Path(state_dir(str(repository.common_dir))))) as ledger:
        pushes = [work for work in ledger.latest_work(_PUSHES_SEARCHED) if work.pushed]
    holding = (work for work in pushes if Version(repository, work.head).descends_from(commit))
    return next((one_line(work.title) for work in holding), None)


def _find_defects(repository: Repository, tip: str, findings: Sequence[Tracked]) -> list[_Defect]:
    version, defects = Version(repository, tip), []
    for tracked in findings:
        found, commit = version.locate(tracked), tracked.finding.commit
        if found and not (commit and version.descends_from(commit)):  # A rebase has given it another id.
            commit = introducing_commit(repository, sighted_again(found, version))
        if not (found and commit and version.descends_from(commit)):
            raise CannotRewrite(f"no commit of this branch introduced {tracked.finding.id}")
        defects.append(_Defect(found.place, commit))
    return defects


def _part_of(repository: Repository, tip: str, tree: str, defects: Sequence[_Defect], commits: Collection[str]) -> str:
    """Return the tip's files with only the part of the fix that belongs in these commits.

    A changed line belongs with the nearest defect in its file. A file without one waits for the newest commit.
    """
    entries: dict[str, Entry | None] = {}
    for file in changed_entries(repository, tip, tree):
        in_file = {defect.place.lines: defect.commit in commits for defect in defects if defect.place.path == file.path}
        if any(in_file.values()):
            entries[file.path] = file.new if all(in_file.values()) else _some_hunks(repository, file, in_file)
    return with_entries(repository.git, repository.tree(tip), entries)


def _some_hunks(repository: Repository, file: FileDiff, is_wanted: Mapping[range, bool]) -> Entry | None:
    """Return a file with only those of its changes that are nearest to a wanted range of lines."""
    if not (file.old and file.new):
        return file.old
    chosen = []
    for hunk in diff_bytes(repository.read(file.old.blob), repository.read(file.new.blob)):
        distances = {span: max(span.start - hunk.old.stop, hunk.old.start - span.stop) for span in is_wanted}
        if is_wanted[min(distances, key=distances.__getitem__)]:
            chosen.append(hunk)
    return with_hunks(repository, file.old, file.new, chosen)


def _say_amended(repository: Repository, checkout: Checkout, commit: str) -> str:
    is_empty = [repository.tree(commit)] == list(map(repository.tree, repository.parents(commit)))
    return f"Amended {title(checkout.git, commit)}{', which now changes nothing' if is_empty else ''}."
