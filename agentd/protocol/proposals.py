"""The methods that show a proposal, run it, and bring it into the user's files."""

from __future__ import annotations

from typing import Literal

from agentd.protocol.basics import Data
from agentd.protocol.calls import ById
from agentd.protocol.edits import ConflictPlace, Proposal


class ProposalsRequest(Data):
    id: str | None = None
    all: bool = False
    buffers: dict[str, str] | None = None
    """The text of an editor's unsaved files, by path, against which a proposal's standing is judged."""


class ByIdWithBuffers(ById):
    buffers: dict[str, str] = {}
    """The text of an editor's unsaved files, by path, which may hold an applied proposal or have lost it."""


class Standing(Data):
    """How a proposal stands to the client's checkout as it is now."""

    applies: Literal["cleanly", "conflicts", "present", "absent", "unknown"]
    """`present` means that the files hold its changes, and `absent` that it was applied but they no longer do."""
    conflicts: list[str] = []
    """The files in which it conflicts with the user's."""
    needs_force: str | None = None
    """Why applying it here needs the user's yes, as a clause."""
    text: str = ""
    """Its branch, its checkout, its age and whether it applies, in one line."""


class ListedProposal(Proposal):
    standing: Standing


class DiffRequest(ById):
    other: str | None = None
    """A second proposal, which is then compared with the first."""


class ProposalDiff(Proposal):
    patch: str


class PreviewRequest(DiffRequest):
    buffers: dict[str, str] = {}


class PreviewHunk(Data):
    """Changed lines without context, counted from 1. A side with no lines starts at the line after the gap."""

    id: str
    before_line: int
    before_count: int
    after_line: int
    after_count: int


class FileSides(Data):
    path: str
    before: str | None
    after: str | None
    hunks: list[PreviewHunk] = []
    """This is empty for a file that can only be taken whole: one that is new, deleted, binary or a symlink."""


class ProposalPreview(Data):
    id: str
    title: str
    text: str
    patch: str
    files: list[FileSides]
    standing: Standing | None = None
    proposal: Proposal


class TakeRequest(ById):
    """What to bring into the user's files. With neither paths nor hunks, that is the whole proposal."""

    paths: list[str] = []
    """Files or folders, from the repository's root."""
    hunks: list[str] = []
    """The ids of hunks, from a preview."""
    merge: bool = False
    """Write conflict markers where the proposal conflicts with the user's files."""
    force: bool = False


class ApplyRequest(TakeRequest):
    commit: bool = False
    amend: bool = False
    """Whether to fold it into the unpushed commits that introduced its findings."""
    message: str | None = None
    """The message of the new or the amended commit."""


class AppliedProposal(Data):
    proposal: str
    files: list[str]
    commit: str | None
    conflicts: list[ConflictPlace] = []
    remaining: list[str] = []
    """The files that the proposal still changes, if only a part of it was taken."""


class UndoneProposal(Data):
    proposal: str
    files: list[str]


class TransferRequest(TakeRequest):
    buffers: dict[str, str] = {}
    undo: bool = False
    confirms: bool = False
    """Whether the editor will call `confirm_transfer`. Until it has, the transfer counts as half done."""


class TransferResult(Data):
    buffers: dict[str, str]
    """The new text of files that are open in the editor, by path."""
    written: list[str]
    """The files that were changed on disk."""
    conflicts: list[ConflictPlace] = []
    remaining: list[str] = []
    """The files that the proposal still changes, if only a part of it was taken."""


class OpenedProposal(Data):
    proposal: str
    path: str


class ExecRequest(ById):
    command: str | None = None
    """A shell command. None runs the project's checks, and records their results."""
    stream: bool = False
    """Whether the command's output comes in `output` events, and the answer's text has only what they lack."""


class ExecResult(Data):
    proposal: str
    exit_code: int
    output: str


class BranchRequest(ById):
    name: str
    message: str | None = None


class BranchedProposal(Data):
    proposal: str
    branch: str
    commit: str
