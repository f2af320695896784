# ruff: noqa: F704, F821
# mypy: ignore-errors
meta = {
    "name": "audit-sweep",
    "description": "Audit the code: find its subsystems, read each through several lenses, and check what is found.",
    "phases": ["Discover", "Audit"],
    "args": {
        "scope": {"description": "The folder or part to audit. By default all.", "default": "the whole repository"},
        "lenses": {
            "description": "What to look for, with commas. By default security, correctness and reliability.",
            "default": "security, correctness, reliability",
        },
    },
}

EVERYTHING = "the whole repository"
BATCH = 30
LENSES = {
    "security": "input that reaches a command, query, path or page unchecked; missing authorization; leaked secrets",
    "correctness": "wrong results, mishandled edge cases, and callers that disagree with what they call",
    "reliability": "swallowed errors, lost or half-written data, races, leaks, and waits or growth without a limit",
    "performance": "work that grows faster than its input, repeated queries or reads, and blocking on a hot path",
}
SUBSYSTEM = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "paths": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    },
    "required": ["name", "paths"],
}
MAP = {
    "type": "object",
    "properties": {"subsystems": {"type": "array", "items": SUBSYSTEM, "maxItems": 20}},
    "required": ["subsystems"],
}
FINDINGS = {
    "type": "object",
    "properties": {
        "findings": {"type": "array", "items": FINDING},
        "unread": {"type": "array", "items": {"type": "string"}, "description": "Paths that you did not get to."},
    },
    "required": ["findings"],
}


async def audit(item):
    subsystem, lens = item
    report = await agent(
        f"""Audit the subsystem "{subsystem["name"]}" through one lens: {lens} ({LENSES.get(lens, "as you know it")}).
Its paths: {", ".join(subsystem["paths"])}

Read all of it, and follow calls out of it where the answer depends on them. Other agents have the other lenses and
subsystems. Report a defect only if you can name the input or state that triggers it and what then goes wrong.
An empty list is a good answer. List under `unread` whatever you did not get to.""",
        type="reviewer",
        schema=FINDINGS,
        label=f"{subsystem['name']} {lens}",
        must_read=subsystem["paths"],
    )
    if report.get("unread"):
        incomplete(f"{subsystem['name']} was not fully read for {lens}: {', '.join(report['unread'])}")
    return report["findings"]


async def check(claims):
    if not claims:
        return []
    confirmed = await agent(
        f"""Try to refute each of these claims, which another agent made. Read the code, its callers and its guards.
Hand in, unchanged but for a wrong severity, only those that you traced and could not refute.

{claims}""",
        type="verifier",
        schema=FINDINGS,
    )
    return await file_findings(confirmed["findings"], verified=True)


phase("Discover")
found = await agent(
    f"""Divide this code into subsystems for an audit: {args["scope"]}.
Each should have one purpose, and be small enough for one reader to read in full. Use as few as that allows.
Every source file belongs to exactly one. Leave out tests, documents, and generated or vendored code.
Give folders or files, relative to the repository's root. Do not audit anything yet.""",
    type="explore",
    schema=MAP,
    label="discover",
)
subsystems = found["subsystems"]
# What the map leaves out is audited too. A scope that is a description, and no path, matches no file here.
in_scope = await files(args["scope"] if args["scope"] != EVERYTHING else ".", source=True)
mapped = set(
    await files([path for subsystem in subsystems for path in subsystem["paths"]], source=True) if subsystems else ()
)
left_out = [path for path in in_scope if path not in mapped]
for start in range(0, len(left_out), BATCH):
    subsystems.append({"name": f"other files {start // BATCH + 1}", "paths": left_out[start : start + BATCH]})
lenses = args["lenses"].split(",") if isinstance(args["lenses"], str) else args["lenses"]
items = [(subsystem, lens.strip()) for subsystem in subsystems for lens in lenses if lens.strip()]
if not items:
    incomplete("nothing was found to audit")

phase("Audit")
log(f"{len(items)} audits of {', '.join(subsystem['name'] for subsystem in subsystems)}")
filed = await pipeline(items, audit, check)

result = "\n".join(
    f"{subsystem['name']}, {lens}: {'NOT AUDITED' if findings is None else f'{len(findings)} found'}"
    for (subsystem, lens), findings in zip(items, filed, strict=True)
)
