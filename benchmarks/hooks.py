"""How long the git hooks take, with a warm daemon and with none, beside the peers' launch."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.bench import CLAUDE, GITO, Bench, Unmeasured
from benchmarks.figures import Figure, Samples
from tests.support.project import stop_daemons

_WARM_UP_ROUNDS = 2
_COMMITS = 10


def warm(bench: Bench) -> Iterator[Figure]:
    subject, samples, model = bench.subject(), Samples(), bench.model
    subject.warm()
    for number in range(_WARM_UP_ROUNDS + bench.rounds):
        if number == _WARM_UP_ROUNDS:
            samples = Samples()
        refs = subject.commit_anew()
        pushed = bench.hook(subject, "pre-push", refs)
        samples["first request"].append(pushed.to_first_request)
        subject.settle()

        diff = subject.project.git("diff", subject.base, "HEAD")
        if claude := bench.peer(CLAUDE, subject, ["--bare", "-p", "Review this diff for bugs."], stdin=diff):
            samples[CLAUDE].append(claude.to_first_request)

        refs, sent = subject.commit_anew(), len(model.exchanges)
        samples["P"] += bench.p(subject)
        samples["post-commit"].append(bench.hook(subject, "post-commit").seconds)
        model.wait_for(sent + 1)
        subject.settle()

        again = bench.hook(subject, "pre-push", refs)
        samples["reviewed"].append(again.seconds)
        samples["requests"].append(len(again.exchanges))

    yield samples.in_p("post-commit hook", "post-commit", 2)
    yield samples.in_p("pre-push hook, change already reviewed", "reviewed", 3)
    yield Figure.at_most("  its requests", sum(samples["requests"]), 0)
    size = sum(exchange.size for exchange in pushed.exchanges)
    yield samples.in_p(f"hook to first request, warm ({size / 1000:.0f} KB sent)", "first request", 6.5)
    yield samples.against("  beside Claude Code's launch", "first request", CLAUDE, 0.5)


def different_commits(bench: Bench) -> Iterator[Figure]:
    """Check out and push each of the last commits that change Python code, so that no cache knows its files."""
    if not (bench.folder / "source").exists():
        raise Unmeasured("this row needs a clone")
    subject, samples = bench.subject(), Samples()
    git = subject.project.git
    latest = git("rev-list", "--no-merges", f"--max-count={1 + _COMMITS}", "HEAD", "--", "src/*.py").split()
    subject.warm()
    for number, commit in enumerate(reversed(latest)):
        if number == 1:
            samples.clear()
        parent = git("rev-parse", f"{commit}^")
        git("reset", "--quiet", "--hard", commit)
        git("update-ref", "refs/remotes/origin/main", parent)
        samples["P"] += bench.p(subject)
        pushed = bench.hook(subject, "pre-push", f"refs/heads/main {commit} refs/heads/main {parent}\n")
        samples["first request"].append(pushed.to_first_request)
        subject.settle()
    yield samples.in_p(f"hook to first request, warm, {_COMMITS} different commits", "first request", 6.5)


def cold(bench: Bench) -> Iterator[Figure]:
    subject, samples = bench.subject(), Samples()
    project, gito = subject.project, ["review", "--what", "main", "--against", "origin/main", "--out", "../gito"]
    subject.warm()

    def push_with_no_daemon(refs: str, name: str, **env: str) -> None:
        stop_daemons(project.path / ".git")
        pushed = bench.hook(subject, "pre-push", refs, **env)
        samples[name].append(pushed.to_first_request if name == "first request" else pushed.seconds)
        samples[f"SDK for {name}"].append(subject.ask("status")["sdk_loaded"])
        subject.settle()

    for number in range(1 + max(bench.rounds // 4, 1)):
        if number == 1:
            samples.clear()
        samples["P"] += bench.p(subject)
        push_with_no_daemon(refs := subject.commit_anew(), "first request")
        push_with_no_daemon(refs, "cached answer")
        if peer := bench.peer(GITO, subject, gito):
            samples[GITO].append(peer.to_first_request)
        push_with_no_daemon(subject.commit_anew(), "checks alone", AGENTD_CHECKS_ONLY="1")

    yield samples.against("hook to first request, cold, beside Gito's launch", "first request", GITO, 1)
    for name in ("cached answer", "checks alone"):
        yield samples.in_p(f"{name}, cold", name, None)
        yield Figure.at_most("  rounds in which the SDK was loaded", sum(samples[f"SDK for {name}"]), 0)
