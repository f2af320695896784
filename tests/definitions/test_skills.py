import asyncio
import subprocess

import pytest

from agentd.definitions.expansion import expanded
from agentd.definitions.skills import read_skills
from agentd.errors import UsageError


@pytest.fixture
def expand(root, user):
    async def shell(command):
        return subprocess.run(["bash", "-c", command], cwd=root.path, capture_output=True, text=True).stdout

    def expand(text, arguments=""):
        root.write({".claude/commands/a.md": text})
        return asyncio.run(expanded(read_skills(root.path, user.path).get("a"), arguments, shell))

    return expand


def test_skills_and_commands_come_from_three_places_and_later_wins(root, user):
    user.write({"skills/a/SKILL.md": "user", "commands/b.md": "user"})
    root.write(
        {
            ".claude/commands/b.md": "claude",
            ".claude/commands/web/build.md": "# Build the site\nNow.",
            ".claude/skills/c/SKILL.md": "claude",
            ".agentd/commands/c.md": "command",
            ".agentd/skills/c/SKILL.md": "---\nname: The C\ndescription: For C.\nwhen_to_use: Always.\n---\nskill",
            ".agentd/skills/c/examples/SKILL.md": "only an example",
        }
    )

    skills = read_skills(root.path, user.path)

    described = {name: skill.description for name, skill in skills.by_name.items()}
    assert described == {"a": "user", "b": "claude", "c": "For C. Always.", "web:build": "Build the site"}


def test_a_bad_skill_is_reported_and_hooks_are_remarked_on(root, user):
    root.write(
        {
            ".claude/commands/a.md": "---\ncontext: frok\n---\nDo.",
            ".claude/commands/b.md": "---\nallowed-tools: Bash\nargument-hint: [file]\nhooks: {Stop: []}\n---\nDo.",
        }
    )

    skills = read_skills(root.path, user.path)

    assert skills.get("b").argument_hint == "[file]"
    assert skills.remarks == [".claude/commands/b.md: the hooks of a skill do not run; put them in your settings"]
    with pytest.raises(UsageError, match=r'\.claude/commands/a\.md: "context" should be'):
        skills.get("a")


@pytest.mark.parametrize(
    ("text", "arguments", "result"),
    [
        ("Fix $ARGUMENTS.", ' 12 "a b" ', 'Fix 12 "a b".'),
        ("$1, $0, $ARGUMENTS[1]", '12 "a b"', "a b, 12, a b"),
        ("---\narguments: issue branch\n---\n$issue on <$branch> $issues", "12", "12 on <> $issues"),
        ("$0 $1", r"it's C:\dir", r"it's C:\dir"),
        (r"$0 costs $5, $0.50 or \$0", "Tea", "Tea costs $5, $0.50 or $0"),
        ("Fix it.", "12", "Fix it.\n\nARGUMENTS: 12"),
        ("$ARGUMENTS $1", "$1 !`touch ran` $ARGUMENTS", "$1 !`touch ran` $ARGUMENTS !`touch"),
        ("Now: !`echo '$''0'` and\n```!\necho a\necho $0\n```\nHi!`x` `!`", "b", "Now: $0 and\na\nb\nHi!`x` `!`"),
        ("!`printf '<%s>' $ARGUMENTS`", "a 'b c'", "<a><b c>"),
        ("!`echo $(echo $0)`", "main", "main"),
    ],
)
def test_placeholders_and_commands_are_filled_in_once(expand, text, arguments, result):
    assert expand(text, arguments) == result


def test_a_skill_can_name_its_folder(expand, root):
    assert expand("!`ls ${CLAUDE_SKILL_DIR}` in ${CLAUDE_SKILL_DIR}") == f"a.md in {root.path}/.claude/commands"


@pytest.mark.parametrize("place", ["$ARGUMENTS", '"$ARGUMENTS"', "'$ARGUMENTS'", '''"it's"'"'"$ARGUMENTS"'''])
def test_an_argument_stays_data_in_a_command_whatever_quotes_are_around_it(expand, root, place):
    argument = "$(touch${IFS}ran);`touch${IFS}ran`'>ran\\"

    assert expand(f"!`printf %s {place}`", argument).endswith(argument)
    assert not (root.path / "ran").exists()


@pytest.mark.parametrize("command", ['echo "$(echo "$0")"', "cat <<E\n$0\nE", "echo $$0", "echo # $0"])
def test_an_argument_that_cannot_be_quoted_is_refused_before_anything_runs(expand, root, command):
    with pytest.raises(UsageError, match="cannot be quoted"):
        expand(f"!`touch ran`\n```!\n{command}\n```", "a;b")
    assert not (root.path / "ran").exists()


@pytest.mark.parametrize("written", ["[{name: a, required: true}, {b: The second}]", "{a: One, b: Two}", "[a, b, 3]"])
def test_arguments_in_another_form_give_their_names_and_a_warning(root, user, written):
    root.write({".claude/commands/c.md": f"---\narguments: {written}\n---\nGo."})

    skills = read_skills(root.path, user.path)

    assert skills.get("c").arguments == ("a", "b")
    assert "should be a list of names" in skills.remarks[0]
