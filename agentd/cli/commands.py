"""The list of commands."""

from __future__ import annotations

from importlib import import_module

from cyclopts import App, Group, Parameter

from agentd import __version__

# For each title in the help: modules, and the commands in each.
_GROUPS = {
    "Review": {
        "status": "status",
        "review": "review findings dismiss restore triage",
        "memory": "memory",
        "evaluation.command": "eval",
    },
    "Agents": {"edits": "fix edit run send prove agents checkpoints", "chat.command": "chat"},
    "Large jobs": {
        "team": "team",
        "playbook": "playbook",
        "workflow": "workflow",
        "fanout": "fanout",
        "temporal.command": "worker",
    },
    "Proposals": {"proposals": "proposals diff open exec apply undo branch revise retry discard"},
    "Permissions": {"permissions": "approvals approve deny answer permissions"},
    "Jobs": {"jobs": "jobs log cancel cost"},
    "Set-up": {"setup": "init uninstall trust doctor schema", "login": "login logout", "completion": "completion"},
    "Upkeep": {"daemon": "gc daemon lsp mcp"},
}


def build_app(wanted: str | None = None) -> App:
    """Build the command line. If `wanted` names a command, only that one is loaded, which is quicker."""
    app = App(
        name="agentd",
        help="Reviews your commits while you work and stops a bad push.",
        usage="Usage: agentd [-C FOLDER] COMMAND [OPTIONS]",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    groups = {title: Group.create_ordered(title) for title in _GROUPS}
    listed = [
        (groups[title], module, name)
        for title, modules in _GROUPS.items()
        for module, names in modules.items()
        for name in names.split()
    ]
    for position, (group, module, name) in enumerate([entry for entry in listed if entry[2] == wanted] or listed):
        command = getattr(import_module(f"agentd.cli.{module}"), name)
        if isinstance(command, App):
            command.group, command.sort_key = group, position
            app.command(command)
        else:
            app.command(command, name=name, group=group, sort_key=position)
    return app
