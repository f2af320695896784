"""A ready proposal, made without a model."""

from agentd.git.checkout import Checkout
from agentd.git.diff import Entry
from agentd.git.run import Git
from agentd.protocol import Proposal
from agentd.store.proposals import Proposals


def propose(repo, name, files):
    """`files` maps a path to its new text or bytes, or to None. Returns the repository's proposals."""
    git = Git(repo.path / ".git", repo.path)
    checkout = Checkout(git)

    def entry(path, content):
        data = content.encode() if isinstance(content, str) else content
        return Entry(path, "100644", git.text("hash-object", "-w", "--stdin", f"--path={path}", stdin=data))

    before = checkout.working_tree()
    after = checkout.with_entries(before, {p: None if c is None else entry(p, c) for p, c in files.items()})
    base = repo.git("commit-tree", "-m", "Before", before).strip()
    head = repo.git("commit-tree", "-m", "After", "-p", base, after).strip()
    (repo.path / ".git/agentd").mkdir(mode=0o700, exist_ok=True)
    (repo.path / ".git/agentd").mkdir(exist_ok=True)
    kept = Proposals(repo.path / ".git/agentd/proposals")
    kept.save(Proposal(id=name, kind="edit", title="A change", state="ready", base=base, head=head))
    return kept
