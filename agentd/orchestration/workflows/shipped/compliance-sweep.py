# ruff: noqa: F704, F821
# mypy: ignore-errors
meta = {
    "name": "compliance-sweep",
    "description": "Check files against rules, and file each breach with the code that shows it.",
    "phases": ["Rules", "Check"],
    "args": {
        "rules": "The rules: a list, a text, or the path of a document. By default the repository's own rules files.",
        "files": "Which files to check, as .gitignore patterns with commas. By default those that each rule is about.",
    },
}

BATCH = 10
TEXTS = {"type": "array", "items": {"type": "string"}}
RULE = {
    "type": "object",
    "properties": {"rule": {"type": "string"}, "files": TEXTS | {"minItems": 1}},
    "required": ["rule", "files"],
}
RULES = {"type": "object", "properties": {"rules": {"type": "array", "items": RULE}}, "required": ["rules"]}
FINDINGS = {"type": "object", "properties": {"findings": {"type": "array", "items": FINDING}}, "required": ["findings"]}


async def inspect(batch):
    listed, paths = batch
    verdict = {"enum": ["complies", "breaches", "not-applicable", "unread"]}
    verdicts = {"type": "object", "properties": dict.fromkeys(paths, verdict), "required": paths}
    report = await agent(
        f"""Check these files against these rules, and against nothing else.

Rules:
{listed}

Files: {paths}

Read each file in full and give it a verdict. For each breach report a finding: its title names the rule, its quote
is the code that breaks it (for something missing, the place where that belongs), and its explanation says what
would comply. A breach that you cannot quote is not one.""",
        type="reviewer",
        schema={
            "type": "object",
            "properties": {**FINDINGS["properties"], "verdicts": verdicts},
            "required": ["findings", "verdicts"],
        },
        label="inspect",
        must_read=paths,
    )
    evidenced = {finding["path"] for finding in report["findings"]}
    for path in paths:
        if report["verdicts"][path] == "unread":
            incomplete(f"{path} was not read")
        elif report["verdicts"][path] == "breaches" and path not in evidenced:
            incomplete(f"{path} is said to break a rule, but without evidence")
    return report["findings"]


async def check(claims, batch):
    if not claims:
        return []
    confirmed = await agent(
        f"""Try to refute each of these claims that code breaks a rule. Read the code. Does the rule apply there, and
is it met in another way? Hand in, unchanged, only the claims that stand.

Rules:
{batch[0]}

Claims: {claims}""",
        type="verifier",
        schema=FINDINGS,
    )
    return await file_findings(confirmed["findings"], verified=True)


phase("Rules")
patterns = args.get("files")
patterns = [pattern.strip() for pattern in patterns.split(",")] if isinstance(patterns, str) else patterns
chosen = await files(patterns or [])
if patterns and isinstance(args.get("rules"), list):
    rules = [{"rule": rule, "files": ["*"]} for rule in args["rules"]]
else:
    source = args.get("rules") or "REVIEW.md, AGENTS.md, CLAUDE.md and CONTRIBUTING.md, where they exist"
    answer = await agent(
        f"""List the rules that are given here, or in the documents named here: {source}

Keep each rule that can be checked by reading code, in its own words, and invent none. With each, give the files
that it is about as .gitignore patterns, as narrowly as the rule allows. Do not check anything yet.""",
        type="plan",
        schema=RULES,
        label="rules",
    )
    rules = answer["rules"]

# A file is read once, for all the rules that are about it.
rules_of = {path: [] for path in chosen}
for rule in rules:
    about = [path for path in await files(rule["files"]) if path in rules_of]
    if not about:
        log(f"No file is subject to this rule: {rule['rule']}")
    for path in about:
        rules_of[path].append(f"- {rule['rule']}")
groups = {}
for path, own in rules_of.items():
    if own:
        groups.setdefault("\n".join(own), []).append(path)
batches = [
    (listed, paths[start : start + BATCH]) for listed, paths in groups.items() for start in range(0, len(paths), BATCH)
]
if not batches:
    incomplete("nothing was checked, as no rule was found that is about any of the files")

phase("Check")
filed = await pipeline(batches, inspect, check)

outcomes = list(zip(batches, filed, strict=True))
result = {
    "rules": [rule["rule"] for rule in rules],
    "files": sum(len(paths) for (_, paths), found in outcomes if found is not None),
    "breaches": sum(len(found or ()) for found in filed),
    "failed": [path for (_, paths), found in outcomes if found is None for path in paths],
}
