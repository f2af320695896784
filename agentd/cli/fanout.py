"""The command that runs one prompt for each of many items."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from agentd import client, terminal, wire
from agentd.cli.calls import TOOL_DEFAULTS, Json, ToolOptions, connected, print_line, show
from agentd.cli.temporal.command import check_concurrency, send
from agentd.errors import EXIT_OK, UsageError
from agentd.prompter import Prompter

if TYPE_CHECKING:
    from agentd.orchestration.fanout.items import Items

_Text = Annotated[str, Parameter(allow_leading_hyphen=True)]


def fanout(
    *,
    items: _Text,
    prompt: _Text,
    out: str | None = None,
    concurrency: int = 4,
    schema: str | None = None,
    dry_run: bool = False,
    resume: bool = False,
    temporal: str | None = None,
    task_queue: str | None = None,
    namespace: str | None = None,
    commit: str | None = None,
    options: ToolOptions = TOOL_DEFAULTS,
) -> int:
    """Run one prompt for each of many items, and write the results to a file.

    Parameters
    ----------
    items
        A file with a JSON array, JSON lines, CSV, TSV or plain lines; or - for standard input.
    prompt
        The task, in which {{item}}, {{item.COLUMN}} and {{index}} are replaced.
    out
        The file for the results, a JSON array in input order. If it exists, it must hold a fan-out's results.
    concurrency
        How many items run at once. The default is 4.
    schema
        A file with a JSON Schema that each result must fit, or its JSON.
    dry_run
        Print the prompts, and spend nothing.
    resume
        Run only the items that are not complete in --out, or whose files have changed since.
    temporal
        Send the items to workers through this Temporal server, given as HOST:PORT.
    task_queue
        With --temporal: the default is named after the repository's root commit.
    namespace
        With --temporal: the Temporal namespace.
    commit
        With --temporal: the commit that items run on. The default is HEAD.
    """
    from agentd.orchestration.fanout.items import has_placeholder, read_items

    check_concurrency(concurrency)
    if temporal is None and (task_queue or namespace or commit):
        raise UsageError("--task-queue, --namespace and --commit need --temporal")
    if not prompt.strip():
        raise UsageError("--prompt is empty", 'For example: --prompt "Summarise {{item}}"')
    if not has_placeholder(prompt):
        terminal.say("--prompt has no {{item}}, so every item gets the same prompt")
    result_schema = None if schema is None else _schema(schema)
    with read_items(items, prompt) as checked:
        for remark in checked.remarks:
            terminal.say(f"--items: {terminal.one_line(remark)}")
        if dry_run:
            return _print_prompts(checked, prompt, _target(out, items) if resume else None, options.format)
        target = _target(out, items)
        params = {
            "items": str(checked.path),
            "items_source": None if items == "-" else os.path.realpath(items),
            "out": str(target),
            "prompt": prompt,
            "concurrency": concurrency,
            "result_schema": result_schema,
            "resume": resume,
            "events": options.format == "stream-json",
            **options.params(),
        }
        with _written_anyway(target):
            if temporal is None:
                return _run_here(params, options.format)
            params |= {"task_queue": task_queue, "commit": commit or "HEAD"}
            return show(send(params, temporal, namespace), options.format)


def _run_here(params: Json, format: str) -> int:
    from agentd.orchestration.fanout.progress import Bar

    def begun() -> None:
        """Delete the temporary copy of the items, which the journal now holds and a `kill -9` would leave behind."""
        Path(params["items"]).unlink(missing_ok=True)

    def print_event(logged: Json) -> None:
        if logged["event"]["type"] == "tally":
            begun()
        else:
            print_line(logged)

    with connected() as connection:
        connection.share_environment(params["mcp_config"])
        prompter = Prompter(connection, Bar(begun))
        answer = connection.call("fanout", params, print_event) if params["events"] else prompter.call("fanout", params)
    terminal.warn(answer)
    return show(answer, format)


@contextmanager
def _written_anyway(out: Path) -> Iterator[None]:
    """Write `out` if the daemon dies. A daemon that only loses its client ends the job and writes it itself."""
    from agentd.orchestration.fanout import results

    try:
        yield
    except (KeyboardInterrupt, client.DaemonLost):
        with results.locked(out):
            if results.beside(out, "journal").exists():
                results.ResultJournal(out).finish("the daemon stopped")
        if out.exists():
            terminal.say(f"what finished is in {out}. To go on, add --resume.")
        raise


def _target(out: str | None, items: str) -> Path:
    from agentd.orchestration.fanout.results import refuse_other_files

    if not out:
        raise UsageError("--out is missing", "Name a file for the results, such as --out results.json")
    path = Path(os.path.realpath(out))
    if out == "-" or (os.path.exists(out) and not os.path.isfile(out)):
        raise UsageError(f"--out must be a regular file, and {out} is not", "For example: --out results.json")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {out}: its folder does not exist", "Make the folder, or give another --out.")
    if items != "-" and path.exists() and path.samefile(items):
        raise UsageError("--out would replace the items", "Give another --out.")
    refuse_other_files(path)
    return path


def _schema(given: str) -> Json:
    inline = given.lstrip().startswith(("{", "["))
    name = "--schema" if inline else given
    try:
        if not inline and Path(given).stat().st_size > wire.MAX_REQUEST_BYTES:
            raise UsageError(f"{name} is over {wire.MAX_REQUEST_BYTES >> 20} MiB", "Give --schema a JSON Schema.")
        schema = json.loads(given if inline else Path(given).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}", "Give --schema a file, or its JSON.") from error
    except (ValueError, RecursionError) as error:
        line, why = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UsageError(f"{name}:{line}: invalid JSON: {why}") from error
    if not isinstance(schema, dict):
        raise UsageError(f"{name} should be a JSON Schema, which is an object", 'For example: {"type": "object"}')
    return schema


def _print_prompts(items: Items, template: str, resumed: Path | None, format: str) -> int:
    """Print each item's prompt as the model would get it."""
    from agentd.orchestration.fanout.items import fill
    from agentd.orchestration.fanout.results import merged
    from agentd.secrets import mask

    def prompts() -> Iterator[Json]:
        for result in merged(resumed or Path(), items, [], resume=resumed is not None):
            if result.status != "complete":
                prompt = mask(fill(template, result.index, result.item))
                yield {"index": result.index, "item": result.item, "prompt": prompt}

    if format == "json":
        return show({"value": list(prompts())}, format)
    for prompt in prompts():
        if format == "text":
            terminal.write(sys.stdout, terminal.visible(f"--- item {prompt['index']}\n{prompt['prompt']}"))
        else:
            print_line(prompt)
    return EXIT_OK
