"""A ready proposal, made without a model."""

from agentd.git.checkout import Checkout
from agentd.git.diff import Entry
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.git.trees import with_entries
from agentd.protocol import Proposal
from agentd.store.proposals import Proposals


def propose(repo, name, files):
    """`files` maps a path to its new text or bytes, or to None. Returns the repository's proposals."""
    checkout = Checkout(Git(repo.path / ".git", repo.path))
    git, repository = checkout.private_git, Repository(repo.path / ".git")

    def entry(path, content):
        data = content.encode() if isinstance(content, str) else content
        return Entry(path, "100644", git.text("hash-object", "-w", "--stdin", f"--path={path}", stdin=data))

    before = checkout.working_tree()
    after = with_entries(git, before, {p: None if c is None else entry(p, c) for p, c in files.items()})
    base = repository.commit_tree(before, [], "Before")
    head = repository.commit_tree(after, [base], "After")
    kept = Proposals(repo.path / ".git/agentd/proposals")
    kept.save(Proposal(id=name, kind="edit", title="A change", state="ready", base=base, head=head))
    return kept
