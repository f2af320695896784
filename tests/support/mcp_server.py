"""A real MCP server, made with the official SDK. Run it as a script; `--help` lists its switches.

Importing this module does not import the SDK.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from itertools import cycle, islice, product

INSTRUCTIONS = "Look an order up before you refund it."
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
ANYTHING = {"type": "object"}
TOOLS = {
    "echo": ("Say the text back.", TEXT),
    "mirror": ("Return the input as JSON.", ANYTHING),
    "count": ("Count the calls of this tool.", ANYTHING),
    "about": ("The server's process id, folder and environment, and the request's headers.", ANYTHING),
    "reply": ("Return the input as the whole result.", ANYTHING),
    "hang": ("Never answer.", ANYTHING),
    "await_hang": ("Answer once a call of hang has reached the `state`: started or cancelled.", ANYTHING),
    "refuse": ("Answer with a protocol error.", ANYTHING),
    "die": ("Exit in the middle of the call.", ANYTHING),
}
_VERBS = ("list", "get", "create", "update", "delete", "search", "archive", "export", "assign", "comment_on")
_NOUNS = ("issue", "invoice", "customer", "deployment", "alert", "dashboard", "release", "document", "order", "ticket")


def entry(*switches, **more):
    """What .mcp.json says to run this server over stdio."""
    return {"command": sys.executable, "args": [__file__, *map(str, switches)], **more}


@contextmanager
def over_http(*switches, port=0):
    """The server on a loopback port: its URL, and its process."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        command = [sys.executable, __file__, "--http", str(listener.fileno()), *map(str, switches)]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.DEVNULL)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        yield url, process
    finally:
        process.kill()
        process.wait()


def generated_tools(count):
    """Tools the size of those of an issue tracker's server."""
    for number, (noun, verb) in enumerate(islice(cycle(product(_NOUNS, _VERBS)), count)):
        properties = {
            "workspace": {"type": "string", "description": f"The slug of the workspace that owns the {noun}."},
            f"{noun}_id": {"type": "integer", "minimum": 1, "description": f"The number of the {noun}."},
            "state": {"type": "string", "enum": ["open", "closed", "all"], "description": "Filter by state."},
            "labels": {"type": "array", "items": {"type": "string"}, "description": "Labels that must all be set."},
            "since": {"type": "string", "format": "date-time", "description": "Only what changed after this time."},
            "per_page": {"type": "integer", "minimum": 1, "maximum": 100, "description": "Results on each page."},
        }
        yield {
            "name": f"{verb}_{noun}{number // 100 or ''}",
            "description": f"{verb.replace('_', ' ').capitalize()} a {noun} in a workspace. Returns the {noun} with "
            "its state, labels, owner and timestamps. The caller needs access to the workspace.",
            "inputSchema": {"type": "object", "properties": properties, "required": ["workspace"]},
        }


def _server(options):
    from mcp import MCPError, types
    from mcp.server.lowlevel import Server

    tools = [
        {"name": name, "description": said, "inputSchema": schema, "annotations": {"readOnlyHint": name == "echo"}}
        for name, (said, schema) in TOOLS.items()
    ]
    tools = [*(generated_tools(options.tools) if options.tools else tools), *json.loads(options.extra)]
    resources = [{"uri": f"shop://notes/{n}", "name": f"note {n}"} for n in range(5)]
    templates = [{"uriTemplate": "shop://orders/{id}", "name": "order", "description": "One order."}]
    arguments = [{"name": "order", "required": True}, {"name": "reason"}]
    prompts = [{"name": "refund", "description": "Draft a refund.", "arguments": arguments}, {"name": "greet"}]
    hang = {"started": asyncio.Event(), "cancelled": asyncio.Event()}
    counted = []

    def pager(result, field, items):
        async def page(context, params):
            start = int(params.cursor) if params and params.cursor else 0
            end = start + options.page
            more = {"nextCursor": str(end)} if end < len(items) or options.endless else {}
            return result.model_validate({field: items[start:end], **more})

        return page

    async def call(context, params):
        given = params.arguments or {}
        await asyncio.sleep(options.slow)
        match params.name:
            case "echo":
                said = given["text"]
            case "count":
                counted.append(1)
                said = str(len(counted))
            case "about":
                headers = dict(context.request.headers) if context.request else {}
                said = json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "headers": headers})
            case "reply":
                return types.CallToolResult.model_validate(given)
            case "hang":
                hang["started"].set()
                try:
                    await asyncio.Event().wait()
                finally:
                    hang["cancelled"].set()
            case "await_hang":
                await hang[given["state"]].wait()
                hang[given["state"]].clear()
                said = given["state"]
            case "refuse":
                raise MCPError(-32602, "The shop is closed")
            case "die":
                print("out of memory", file=sys.stderr, flush=True)
                os._exit(7)
            case "mirror":
                said = json.dumps(given)
            case name:
                said = f"{name} ran with {json.dumps(given)}"
        return types.CallToolResult(content=[types.TextContent(text=said)])

    async def read(context, params):
        if not params.uri.startswith("shop://"):
            raise MCPError(-32602, f"No resource {params.uri}")
        body = (
            {"blob": "AAAA", "mimeType": "image/png"} if params.uri.endswith(".png") else {"text": f"In {params.uri}"}
        )
        return types.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, **body}]})

    async def prompt(context, params):
        content = types.TextContent(text=f"{params.name} {json.dumps(params.arguments)}")
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])

    return Server(
        "shop",
        instructions=INSTRUCTIONS,
        on_list_tools=pager(types.ListToolsResult, "tools", tools),
        on_list_resources=pager(types.ListResourcesResult, "resources", resources),
        on_list_resource_templates=pager(types.ListResourceTemplatesResult, "resourceTemplates", templates),
        on_list_prompts=pager(types.ListPromptsResult, "prompts", prompts),
        on_call_tool=call,
        on_read_resource=read,
        on_get_prompt=prompt,
    )


async def _serve(options):
    server = _server(options)
    if options.http is None:
        from mcp.server.stdio import stdio_server

        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())
        return

    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if (
            scope["type"] == "http"
            and options.token
            and headers.get(b"authorization") != f"Bearer {options.token}".encode()
        ):
            await Response(status_code=401)(scope, receive, send)
        elif b"x-modern" in headers and b"mcp-method" not in headers:
            await Response(status_code=400)(scope, receive, send)  # As a server without the handshake does.
        else:
            await inner(scope, receive, send)

    await uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve([socket.socket(fileno=options.http)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--http", type=int, metavar="FD", help="serve streamable HTTP on this listening socket")
    parser.add_argument("--token", help="the bearer token that HTTP requests need")
    parser.add_argument("--tools", type=int, default=0, help="offer this many generated tools instead")
    parser.add_argument("--extra", default="[]", help="more tools, as JSON")
    parser.add_argument("--page", type=int, default=1000, help="items on each page of a list")
    parser.add_argument("--endless", action="store_true", help="always promise another page")
    parser.add_argument("--slow", type=float, default=0, help="seconds that each call takes")
    asyncio.run(_serve(parser.parse_args()))
