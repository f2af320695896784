"""Find the pull request, and talk to GitHub about it with errors that name their cause."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from github import Auth, Github, GithubException, GithubRetry
from github.Repository import Repository
from pydantic import AliasPath, ConfigDict, Field

from agentd.errors import AgentdError, UsageError
from agentd.paths import run_git
from agentd.protocol import Data

_TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
_ON_GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]+@)?(?:ssh\.)?github\.com(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_LONGEST_WAIT_SECONDS = 120
_PAUSES_AFTER_OUTAGE = (1, 5)
_HINTS = {
    401: "Check GITHUB_TOKEN.",
    403: "The token needs the permission `pull-requests: write`.",
    404: "Check GITHUB_REPOSITORY, and that the token can read that repository.",
}

ResultT = TypeVar("ResultT")


class Forbidden(AgentdError):
    """The token may not do what was asked."""


class PullRequest(Data):
    """A pull request, read from GitHub's API or from a workflow's event, with the means to call that API."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    client: Github
    repository: Repository
    number: int
    base: str = Field(validation_alias=AliasPath("base", "sha"))
    head: str = Field(validation_alias=AliasPath("head", "sha"))
    base_repository: str | None = Field(None, validation_alias=AliasPath("base", "repo", "full_name"))
    head_repository: str | None = Field(None, validation_alias=AliasPath("head", "repo", "full_name"))

    @property
    def is_from_fork(self) -> bool:
        return self.head_repository != self.base_repository

    def revision(self) -> str:
        """Return the range of its commits."""
        for commit in (self.base, self.head):
            if not _commit_of(commit):
                hint = f"Run `git fetch origin {commit}`. In a workflow, check out with `fetch-depth: 0`."
                raise UsageError(f"this clone lacks commit {commit[:7]} of pull request {self.number}", hint)
        return f"{self.base}..{self.head}"

    def is_all_after(self, base: str) -> bool:
        """Tell whether a review from `base` to the head has left none of its commits out."""
        return run_git(["merge-base", "--is-ancestor", base, self.base])[0] == 0


def find_pull_request(number: int | None, revision: str | None) -> PullRequest:
    """Return the one with that number, or else that of the workflow's event, or else that of the revision or HEAD.

    This takes the token out of the environment, all of which a client would otherwise show to the daemon.
    """
    tokens = [token for name in _TOKEN_VARIABLES if (token := os.environ.pop(name, "").strip())]
    if not tokens or not re.fullmatch(r"[!-~]+", tokens[0]):
        raise UsageError(
            "--post needs a GitHub token", "Set GITHUB_TOKEN, for example to the output of `gh auth token`."
        )
    client = Github(
        auth=Auth.Token(tokens[0]),
        base_url=_api_url(),
        per_page=100,
        lazy=True,
        seconds_between_requests=None,
        # Only rate limits are retried here. After any other failure a comment may have been made all the same.
        retry=GithubRetry(
            total=3,
            read=0,
            other=0,
            status_forcelist=[429],
            backoff_factor=1,
            max_rate_limit_wait=_LONGEST_WAIT_SECONDS,
            retry_after_max=_LONGEST_WAIT_SECONDS,
        ),
    )
    repository = client.get_repo(_repository_name())
    tip = _tip_of(revision or "HEAD")
    try:
        if number is not None:
            given = with_retries(lambda: repository.get_pull(number).complete().raw_data)
        else:
            given = _of_event() or with_retries(lambda: _of_commit(repository, tip))
        pull = PullRequest.model_validate({**given, "client": client, "repository": repository})
    except (ValueError, TypeError, LookupError) as error:  # An address that serves web pages answers with one.
        raise UsageError("what came back is not a pull request", "Check GITHUB_API_URL.") from error
    if revision and tip != pull.head:
        cause = f"pull request {pull.number} is at {pull.head[:7]}, and {revision} is not"
        raise UsageError(cause, "Push it first, or run `agentd review --post` alone to review the pull request.")
    return pull


def with_retries(work: Callable[[], ResultT]) -> ResultT:
    """Do some work that is safe to repeat, and start it again if GitHub has a short outage."""
    pauses = iter(_PAUSES_AFTER_OUTAGE)
    while True:
        try:
            return work()
        except GithubException as error:
            if error.status < 500 or (pause := next(pauses, None)) is None:
                raise _explained(error) from error
            time.sleep(pause)
        except OSError as error:  # The errors of the requests package are of this kind.
            if re.search(r"too many (403|429)", str(error)):
                raise AgentdError("GitHub's rate limit was reached", "Run it again later.") from error
            raise AgentdError(f"cannot reach GitHub: {error}", "Check the network and GITHUB_API_URL.") from error


def _explained(error: GithubException) -> AgentdError:
    said = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
    cause = f"GitHub answered {error.status} {said}".strip().removesuffix(".")
    if "rate limit" in said.lower() or error.status not in _HINTS:
        return AgentdError(cause, "Run it again later.")
    return (Forbidden if error.status == 403 else AgentdError)(cause, _HINTS[error.status])


def _api_url() -> str:
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/\S*)?", url):
        raise UsageError("GITHUB_API_URL is not an address", "Set it to one such as https://HOST/api/v3.")
    return url.rstrip("/")


def _repository_name() -> str:
    if name := os.environ.get("GITHUB_REPOSITORY"):
        return name
    for remote in ("upstream", "origin"):  # In the clone of a fork, the pull request is upstream.
        if match := _ON_GITHUB.fullmatch(run_git(["config", f"remote.{remote}.url"])[1].strip()):
            return match[1]
    hint = "Set GITHUB_REPOSITORY to OWNER/NAME, and for GitHub Enterprise also GITHUB_API_URL."
    raise UsageError("the remote `origin` is not on github.com", hint)


def _of_event() -> dict[str, Any] | None:
    if not (path := os.environ.get("GITHUB_EVENT_PATH")):
        return None
    try:
        facts: dict[str, Any] | None = json.loads(Path(path).read_bytes()).get("pull_request")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read GITHUB_EVENT_PATH: {error}", "Name the pull request with --pr.") from error
    return facts


def _of_commit(repository: Repository, commit: str) -> dict[str, Any]:
    try:
        pulls = list(repository.get_commit(commit).get_pulls())
    except GithubException as error:
        if error.status != 422:  # That is the answer for a commit that was never pushed.
            raise
        pulls = []
    pulls = [pull for pull in pulls if pull.state == "open" and pull.head.sha == commit]
    if len(pulls) != 1:
        cause = f"{'more than one' if pulls else 'no'} open pull request ends at commit {commit[:7]}"
        raise UsageError(cause, "Push the branch and open one, or name one with --pr.")
    return pulls[0].raw_data


def _tip_of(revision: str) -> str:
    name = re.split(r"\.\.\.?", revision)[-1] or "HEAD"
    if tip := _commit_of(name) or _commit_of(f"origin/{name}"):
        return tip
    raise UsageError(f"no commit is named {name!r}", "Name a branch or a range such as main..HEAD.")


def _commit_of(name: str) -> str | None:
    status, output = run_git(["rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"])
    return None if status else output.strip()
