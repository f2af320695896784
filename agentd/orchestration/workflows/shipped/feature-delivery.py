# ruff: noqa: F704, F821
# mypy: ignore-errors
meta = {
    "name": "feature-delivery",
    "description": "Deliver a feature: agree on it, implement it in worktrees, and review it against what was agreed.",
    "phases": ["Agree", "Implement", "Review"],
    "args": {"feature": {"description": "What to build.", "required": True}},
}

TEXTS = {"type": "array", "items": {"type": "string"}}
PAPERS = {
    "requirements": """Write the requirements for this feature: numbered, each one testable, with edge cases and bad
input. Say what is out of scope, and what you assumed. Do not design it.""",
    "design": """Write a design record for this feature: the context, the decision with the files and interfaces that
it touches, the alternatives that you turned down and why, and the consequences.""",
    "threats": """Write a threat model for this feature: what is worth protecting, where untrusted input enters, and
each realistic threat with the measure that the code must take. If there is no real threat, say so.""",
}
PLAN = {
    "type": "object",
    "properties": {"decisions": TEXTS, "tasks": TEXTS | {"minItems": 1, "maxItems": 6}},
    "required": ["decisions", "tasks"],
}
REVIEW = {
    "type": "object",
    "properties": {"unmet": TEXTS, "findings": {"type": "array", "items": FINDING}},
    "required": ["unmet", "findings"],
}


async def review(agreed):
    return await agent(
        f"""Review this change against what was agreed. The files that you can read have it already.
Under `unmet`, list each requirement, decision and measure against a threat that the code does not fulfil, or that
no test covers, and each test that was deleted or weakened although nothing agreed calls for that. Under `findings`,
report the defects in the changed code. Ask for nothing that was not agreed.

{agreed}""",
        type="reviewer",
        schema=REVIEW,
        label="review",
    )


def objections(verdict):
    grave = [finding["title"] for finding in verdict["findings"] if finding["severity"] in ("critical", "high")]
    return [*verdict["unmet"], *grave]


async def deliver(feature):
    phase("Agree")
    papers = await parallel(
        {
            name: agent(f"{task} Read the code first. Keep to a page.\n\nFeature: {feature}", type="plan", label=name)
            for name, task in PAPERS.items()
        }
    )
    if None in papers.values():
        return "Nothing was implemented, as the feature was not fully worked out."
    agreed = "\n\n".join(f"# {name.title()}\n{text}" for name, text in {"feature": feature, **papers}.items())
    plan = await agent(
        f"""Divide this feature into tasks. Its three papers were written apart: settle each point on which they
disagree, under `decisions`. The tasks are done at the same time, and none sees another's work. So give each its own
files and tests, and spell out the interfaces between them. One task is right for work that does not divide.

{agreed}""",
        type="plan",
        schema=PLAN,
        label="plan",
    )
    agreed += "\n\n# Decisions, which come first\n" + "\n".join(
        f"- {decision}" for decision in plan["decisions"] or ["None."]
    )

    phase("Implement")
    done = await parallel(
        agent(
            f"Implement this task, with its tests. Others are doing the other tasks.\n\n# Task\n{task}\n\n{agreed}",
            label="implement",
        )
        for task in plan["tasks"]
    )
    if None in done:
        return f"{agreed}\n\n# Review\nNone, as not every task was done."

    if not await diff():
        incomplete("no file was changed")
        return f"{agreed}\n\n# Review\nNone, as nothing was implemented."

    phase("Review")
    verdict = await review(agreed)
    if objections(verdict):
        log("The review sent the work back.")
        await agent(f"Mend what a review found wanting in this feature: {verdict}\n\n{agreed}", label="mend")
        verdict = await review(agreed)
    await file_findings(verdict["findings"])
    left = objections(verdict)
    if not await diff():
        incomplete("no file was changed in the end")
    if left:
        incomplete(f"the second review still objects: {'; '.join(left)}")
    return f"{agreed}\n\n# Review\n" + ("\n".join(f"- {objection}" for objection in left) or "It does what was agreed.")


result = await deliver(args["feature"])
