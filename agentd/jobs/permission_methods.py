"""The methods that answer an agent's request, and that show what the permission rules would decide."""

from __future__ import annotations

from agentd.errors import UsageError
from agentd.jobs.render import approval_request
from agentd.jobs.session import ClientSession
from agentd.policy.sandbox import availability
from agentd.protocol import Answer, Approval, Nothing
from agentd.protocol.management import PermissionRequest, PermissionVerdict, RespondRequest
from agentd.settings.tool_names import usual_spelling
from agentd.settings.tool_traits import traits_of
from agentd.settings.unmatchable import missing_tools
from agentd.terminal import one_line


async def approvals(client: ClientSession, _: Nothing) -> Answer[list[Approval]]:
    pending = client.daemon.approvals.pending()
    rows = []
    for approval in pending:
        how = f"agentd answer {approval.id} TEXT" if approval.kind == "question" else f"agentd approve {approval.id}"
        rows.append(f"{approval_request(approval, client.style)}\n  Next: {how}, or agentd deny {approval.id}")
    return Answer(value=pending, text="\n\n".join(rows) or "Nothing is waiting for you.")


async def respond(client: ClientSession, request: RespondRequest) -> Answer[Approval]:
    approval = client.daemon.approvals.respond(request.id, request.response)
    text = {
        "deny": "Denied.",
        "always": f"Allowed, and saved {one_line(', '.join(approval.rules))}.",
        "once": "Allowed.",
    }
    return Answer(value=approval, text=text.get(request.response.verdict, "Answered."))


async def check(client: ClientSession, request: PermissionRequest) -> Answer[PermissionVerdict]:
    """Say what the rules decide about a call. Hooks and the classifier are left out, since they would have to run."""
    request = request.model_copy(update={"tool": usual_spelling(request.tool)})
    traits = traits_of(request.tool)
    required = None if traits.default_path else traits.judged_field
    if required and not isinstance(request.input.get(required), str):
        raise UsageError(
            f'the input of {request.tool} needs "{required}"', f"""For example: '{{"{required}": "..."}}'"""
        )
    merged = client.merged()
    settings = merged.settings
    sandboxed = (await availability(client.env, settings.sandbox)).bwrap is not None
    rules = client.permission_rules(settings, sandboxed=sandboxed)
    ruling = rules.judge(request.tool, request.input)
    decision, layer, rule, why = ruling.decision or "ask", ruling.layer, ruling.rule, ruling.why
    unasked = decision == "ask" or (decision == "allow" and not rules.offers(request.tool))
    if unasked and settings.permissions.default_mode == "dontAsk":
        decision, layer, rule, why = "deny", "mode", "dontAsk", f"{why} In this mode nobody is asked."
    elif ruling.decision is None and request.tool == "Bash" and sandboxed and settings.permissions.classifier:
        why = f"{why} The classifier would judge it before you are asked."
    if unknown := missing_tools({"permissions": {"allow": [request.tool]}}):
        why = f"{why} agentd has no tool named {unknown[0]}."
    rows = [f"{decision} ({layer}{f': {rule}' if rule else ''})", f"  {why}"]
    if any(claim.key.startswith("permissions.") for claim in merged.untrusted):
        rows.append("  Some of the repository's permission settings await `agentd trust`.")
    verdict = PermissionVerdict(decision=decision, layer=layer, rule=rule, why=why, sandboxed=sandboxed)
    return Answer(value=verdict, text="\n".join(map(one_line, rows)))
