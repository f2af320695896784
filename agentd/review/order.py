"""Everything that decides a review's result, gathered before it starts."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agentd import __version__
from agentd.definitions.rules import Rules, is_rules_file, read_rules
from agentd.errors import UsageError
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.history import message
from agentd.git.repository import Repository
from agentd.memory.store import Memory
from agentd.model.endpoint import Endpoint
from agentd.protocol import Depth, Finding, Note, ReviewRequest
from agentd.review.scope import Change
from agentd.secrets import certain_secrets, mask
from agentd.settings.endpoint import endpoint_for
from agentd.settings.layers import LOCAL_FILE, REPOSITORY_FILES, Layer, agent_flags, flag_layer, merge, repository_layer
from agentd.settings.parse import Values
from agentd.settings.schema import Settings

RULES_FILES = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
MAX_DESCRIPTION_CHARS = 100_000


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Order:
    change: Change
    base_tree: str
    head_tree: str
    settings: Settings
    endpoint: Endpoint | None
    rules: Rules
    attributes: str
    description: str
    no_cache: bool
    notes: tuple[str, ...]
    fixing: tuple[Finding, ...] = ()
    """What the change is an attempt to fix."""
    memory: tuple[Note, ...] = ()
    leaking_messages: tuple[str, ...] = ()
    """The commits and tags whose messages hold a secret."""

    @property
    def depth(self) -> Depth:
        depth = self.settings.review.depth
        return depth if depth != "auto" else "standard" if self.endpoint else "checks"

    @cached_property
    def reader(self) -> str:
        """Who reads, and by which rules. What one reader has read, it does not read again."""
        return digest(__version__, self.settings.model, self.rules.always)

    @cached_property
    def key(self) -> str:
        """Trees and no commit ids, so that a reworded commit has the same key, unless it holds a secret."""
        trees = [self.base_tree, self.head_tree, *(commit.tree for commit in self.change.commits[1:])]
        unread = [self.settings.review.ignore, self.settings.permissions.deny, self.settings.permissions.ask]
        memory = (each.model_dump() for each in self.memory)
        texts = [self.attributes, self.description, *self.leaking_messages]
        return digest(self.reader, trees, self.depth, unread, *texts, *memory)

    def unheeded(self, changed: Iterable[str]) -> list[str]:
        """A note on the changed rules files that `place` could not know of without the diff."""
        altered = [path for path in changed if path in self.rules.always or is_rules_file(path)]
        altered = [path for path in altered if path not in RULES_FILES]
        return [_alters(altered)] if altered and self.change.base else []


def _alters(paths: Sequence[str]) -> str:
    return f"This change alters {', '.join(paths)}. The review followed the version from before it."


def place(
    change: Change,
    request: ReviewRequest,
    repository: Repository,
    layers: Sequence[Layer],
    trusted: frozenset[str],
    env: Mapping[str, str],
    memory: Memory | None = None,
    hiding: Callable[[Settings], Callable[[str], bool]] = lambda settings: lambda path: False,
) -> Order:
    """Rules and `review` settings come from the base commit, so that a change cannot exempt itself."""
    if len(request.description) > MAX_DESCRIPTION_CHARS:
        raise UsageError(f"the description is over {MAX_DESCRIPTION_CHARS:,} characters", "Shorten it.")
    base = change.base or change.head
    governing = (*RULES_FILES, *REPOSITORY_FILES)
    before = {name: repository.file(base, name, MAX_FILE_BYTES) for name in (*governing, ".gitattributes")}
    altered = [name for name in governing if before[name] != repository.file(change.head, name, MAX_FILE_BYTES)]
    notes = list(change.notes)
    if altered:
        notes.append(_alters(altered))

    def as_of_base(layer: Layer) -> Layer:
        data = before.get(layer.name)
        if not layer.from_repository or (layer.name == LOCAL_FILE and data is None and layer.name not in altered):
            return layer
        committed: Values = {}
        try:
            committed = repository_layer(layer.name, data or b"", f"{layer.name} in {base[:7]}").values
        except UsageError as error:  # Nobody can mend an old commit.
            notes.append(f"Ignored: {error.message}.")
        if layer.name in altered:
            return replace(layer, values=committed)
        review = committed.get("review", {})
        if layer.values.get("review", {}) != review:
            notes.append(f"The `review` settings in your {layer.name} apply once they are in the base of a change.")
        return replace(layer, values={**layer.values, "review": review})

    flags = {"review.depth": request.depth, **agent_flags(request)}
    merged = merge([*map(as_of_base, layers), flag_layer(flags)], trusted)
    if keys := merged.untrusted_keys:
        notes.append(f"Not applied until you run `agentd trust`: {keys}.")
    rules = read_rules(repository, base, for_review=True, hides=hiding(merged.settings))
    if rules.cut:
        notes.append(f"The rules are too long, so the review saw only the start of {', '.join(rules.cut)}.")
    followed, remarks = memory.for_review(repository, change.base, change.head) if memory else ([], [])
    leaking_commits = [commit.id for commit in change.commits if certain_secrets(message(repository, commit.id))]
    return Order(
        change,
        repository.tree(change.base) if change.base else repository.empty_tree,
        repository.tree(change.head),
        merged.settings,
        endpoint_for(merged.settings, env),
        rules,
        (before[".gitattributes"] or b"").decode(errors="replace"),
        mask(request.description.strip()),
        request.no_cache,
        (*notes, *remarks),
        memory=tuple(followed),
        leaking_messages=(*leaking_commits, *change.leaking_tags),
    )
