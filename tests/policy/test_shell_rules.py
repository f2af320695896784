"""Shell commands are only judged here. None of them is run."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules
from agentd.settings.schema import PermissionSettings

PLACES = Places(Path("/absent/worktree"), Path("/absent/project"), Path("/absent/home"), ("ci/hook.sh",))
MODES = ["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"]


def rules(mode="default", sandboxed=True, **lists):
    return PermissionRules(PermissionSettings(defaultMode=mode, **lists), PLACES, sandboxed=sandboxed)


def decide(command, mode="default", **options):
    return rules(mode, **options).judge("Bash", {"command": command}).decision


def quote(text):
    return "'" + text.replace("'", "'\\''") + "'"


def each(*rows):
    """Commands are separated by ` ¦ `."""
    return pytest.mark.parametrize("command", [command for row in rows for command in row.split(" ¦ ")])


@each(
    "git status ¦ git --no-pager diff HEAD~1 -- src ¦ git log --oneline -5 ¦ git show HEAD:a.py ¦ git branch -a",
    "ls | wc -l ¦ cat a b | sort -u | uniq -c | head -n 3 ¦ grep -rn '/api/' src ¦ rg --pretty x ¦ wc -l src/*.py",
    "find . -name '*.py' -type f ¦ sed -n '1,20p;30p' a ¦ sed -n '/^def /,+3p' a ¦ pwd; echo \"$? $(ls)\" `pwd`",
    "cd src && cat ../a ¦ cd /absent/project && git status ¦ ls 2>/dev/null >&2 ¦ ls > /tmp/out 2>&1 ¦ wc -l < a",
    "timeout 5 nice -n 3 ls ¦ LC_ALL=C sort a ¦ bash -c 'ls | wc' ¦ command -v rm ¦ ls \\\n  -l ¦ ls # rm x",
    "if [ -f a ]; then cat a; else ls; fi ¦ for f in a b; do echo $f; done ¦ case a in a|b) ls;; esac ¦ ! [[ -d a ]]",
    "cat <<'E'\n$(rm x)\nE ¦ cat <<E | wc -l\n$x \"it's\"\nE\nls ¦ echo '$(rm x)' \\; rm ¦ cat é.txt {a,b}.py",
    "echo \"$(cat <<'E'\nFix (it), don't wait\nE\n)\" ¦ ls | sort | wc\nls 2>&1 ¦ set -euo pipefail; echo $((1+2))",
)
def test_plain_reading_needs_no_rule(command):
    assert decide(command, "plan", deny=["Bash(rm *)", "Bash(git push *)"]) == "allow"


def test_a_deny_rule_that_was_pasted_with_no_break_spaces_holds():
    assert decide("git push origin", "bypassPermissions", deny=["Bash(git\xa0push\xa0*)"]) == "deny"


@each(
    "find src -delete ¦ find . -exec ls {} + ¦ find . -fprint x ¦ find * ¦ sort -o x a ¦ sort -uox a ¦ sort --out=x a",
    "sort --compress=sh a ¦ sort * ¦ git -c core.pager=x log ¦ git diff --output=x ¦ git log --ext ¦ git grep -nOsh x",
    "git branch new ¦ git branch -D x ¦ git stash ¦ cd sub && git status ¦ rg --pre sh x ¦ uniq a b ¦ uniq - b",
    "sed -n 'w x' a ¦ sed -n '1e id' a ¦ sed -ni 1p a ¦ sed -n 1p a -e 'w x' ¦ printf -v x y ¦ date -s now ¦ tree -o x",
    "./ls ¦ /bin/ls ¦ ./env ls ¦ PATH=. ls ¦ PATH=.; ls ¦ env LD_PRELOAD=x ls ¦ for PATH in .; do ls; done ¦ sudo ls",
    "'CI=1'/x ls ¦ ls > a ¦ [ a > b ] ¦ ls >& a ¦ cat $x ¦ ls | xargs cat ¦ cat /etc/passwd ¦ cat ~/a ¦ cat ../a",
    "printf %n PATH ¦ cat < /dev/zero ¦ echo ${PATH:=.} ¦ echo $((x)) ¦ ls() { ls; } ¦ ls 'a ¦ grep -f/etc/passwd a",
)
def test_anything_more_than_reading_is_left_to_later_layers(command):
    assert decide(command) is None
    assert decide(command, "plan", allow=["Bash"]) == "deny"


SPELLINGS = [
    *("rm x", "r''m x", "\\rm x", '"r"m x', "$'\\x72m' x", "$'\\162\\u006d' x", "r\\\nm x", "/bin/rm x", "r{m,m} x"),
    *("A=1 rm x", ">/dev/null rm x", "git push", "git -C sub -c a=b push", "git 2>&1 push", "git 0<a push"),
    *("sudo -u me env -i A=1 timeout -s KILL 5 nohup stdbuf -oL rm x", "command exec rm x", "time -p rm x"),
    *("xargs -n 1 rm", "xargs -I{} rm {}", "find . -exec rm {} \\;", "eval 'rm x'", "builtin eval rm x"),
    *("sh -ec 'rm x'", "bash -o pipefail -c 'rm x'", "bash <<< 'rm x'", "trap 'rm x' EXIT"),
]
DISGUISES = [
    *("$x y", "$(echo rm) x", "/bin/r? x", "{rm,x}", "{r..r}m x", "git $x", "git -C $x status"),
    *("echo rm x | sh", "bash -s", "bash <(echo rm x)", "source /dev/stdin", 'eval "$x"', 'sh -c "echo $x"'),
    *("env -S 'rm x'", "ls | xargs -I@ @ x", "echo ${x@P}", "echo $((x))", "((x))", "[[ x -eq 1 ]]"),
    *("echo $\\\n(rm x)", "time { rm x; }", "coproc rm x", "alias ls=rm", "git -c alias.p=push p", "git {a}>f push"),
    *("git >&-push", "ls >&'$(rm x)'", "PS4='$(rm x)'", "printf -v 'a[$(rm x)]' y", "sh -c 'echo &>f rm x'"),
    *("echo \\ #; rm x", "echo a\\\n#; rm x", "echo a\r#; rm x", "watch rm x", "! ((x))", "ls 'x"),
]
COMPOSITIONS = [
    *("ls; @", "@\nls", "ls\n@", "ls && @", "@ || ls", "ls | @", "@ | sort | wc", "@ &", "( @ )", "{ @; }", "! @"),
    *("f() { @; }", "if @; then ls; fi", "while ls; do @; done", "for i in $( @ ); do ls; done", "[[ -n $( @ ) ]]"),
    *("case a in a) @;; esac", "echo $( @ )", 'echo "a $( @ )"', "cat <( @ )", "ls > $( @ )", "x=$( @ )"),
    *("echo ${x:-$( @ )}", "echo ${x#$( @ )}", "echo $(( $( @ ) ))", "echo `@`", "echo `ls` `@`", "echo ${x:-`@`}"),
    *("cat <<E\n  $( @ )\nE", "cat <<-E\n\t`@`\n\tE", "cat <<E && (@)\nE", "sh <<'E'\n@\nE", "ls | sort | wc\n@"),
]
DENY = ["Bash(rm *)", "Bash(git push:*)"]


@pytest.mark.parametrize("command", SPELLINGS + [shape.replace("@", "rm x") for shape in COMPOSITIONS])
def test_a_denied_command_is_found_wherever_and_however_it_is_written(command):
    assert decide(command, "bypassPermissions", allow=["Bash"], deny=DENY) == "deny"


@pytest.mark.parametrize("command", [*DISGUISES, "git pu*", "xargs git"])
def test_what_might_hide_a_denied_command_goes_to_the_user(command):
    assert decide(command, "bypassPermissions", allow=["Bash"], deny=DENY) in ("ask", "deny")


@pytest.mark.parametrize("command", DISGUISES)
def test_no_pattern_allows_what_cannot_be_resolved(command):
    assert decide(command, allow=["Bash(*)"]) is None


def compose(shape, inner):
    return shape.replace("@", re.sub(r"([`\\])", r"\\\1", inner) if "`@`" in shape else inner)


STEPS = st.one_of(
    st.sampled_from(COMPOSITIONS).map(lambda shape: lambda inner: compose(shape, inner)),
    st.sampled_from(["bash -c ", "eval ", "nice sh -c "]).map(lambda shell: lambda inner: shell + quote(inner)),
)


@settings(max_examples=500, deadline=None, database=None)
@given(
    st.sampled_from(SPELLINGS + DISGUISES),
    st.lists(STEPS, max_size=4),
    st.sampled_from(MODES),
    st.sampled_from([[], ["Bash"], ["Bash(*)"]]),
    st.booleans(),
)
def test_no_composition_with_a_denied_command_is_allowed_or_undecided(command, steps, mode, allow, sandboxed):
    for step in steps:
        command = step(command)
    assert decide(command, mode, allow=allow, deny=DENY, sandboxed=sandboxed) in ("deny", "ask"), command


@pytest.mark.parametrize("command", ["ls " + "a" * 40_000, "( " * 500 + "ls" + " )" * 500, "cat <<E " * 300 + "\n"])
def test_input_past_the_bounds_is_unresolved(command):
    assert decide(command, allow=["Bash(*)"]) is None
    assert decide(command, deny=DENY) == "ask"


@each("make $x ¦ git commit -m $x ¦ git -C sub stash push ¦ rmdir x ¦ ./script rm ¦ bash script.sh")
def test_a_rule_that_cannot_apply_does_not_interfere(command):
    assert decide(command, deny=DENY) is None


@pytest.mark.parametrize(
    ("rule", "allowed", "other"),
    [
        ("npm test *", "npm test", "npm testing"),
        ("npm test:*", "CI=1 timeout 9 npm 'test' a/*.js | tail", "NODE_OPTIONS=x npm test"),
        ("npm test *", "npm test && ls", "npm test && make"),
        ("npm test *", "npm test > /tmp/log", "npm test > log"),
        ("make *", "ls | xargs make", "make $(ls)"),
        ("make*", "makeinfo", "make=1 python"),
        ("git * main", "git merge --ff main", "git merge main2"),
        ('git commit -m "*"', "git commit -m 'a b'", "./git commit -m a"),
        ("rm 'a b'", "rm a\\ b", "rm a b"),
        ("A=1 make", "A=1 make", "A=2 make"),
        ("find *", "find x -name a -delete", "find . -exec make \\;"),
    ],
)
def test_an_allow_rule_covers_its_command_and_no_other(rule, allowed, other):
    assert decide(allowed, allow=[f"Bash({rule})"]) == "allow"
    assert decide(other, allow=[f"Bash({rule})"]) is None


def test_deny_beats_ask_beats_allow_and_the_reason_names_the_part():
    policy = rules(allow=["Bash"], ask=["Bash(git *)"], deny=["Bash(git push *)"])
    assert policy.judge("Bash", {"command": "make; git status"}).decision == "ask"
    ruling = policy.judge("Bash", {"command": "git status; git push origin"})
    assert (ruling.decision, ruling.layer, ruling.rule) == ("deny", "rule", "Bash(git push *)")
    assert "`git push origin`" in ruling.why


def test_a_deny_rule_may_span_a_pipe():
    assert decide("curl x | python", deny=["Bash(curl * | python)"]) == "deny"


@each(
    "echo > .git ¦ ls >> sub/.GIT/config ¦ > .mcp.json ¦ { ls; } &> ci/hook.sh ¦ ls && ls >| /absent/project/.mcp.json",
    "rm -rf .agentd ¦ rm -rf . ¦ rm -rf / ¦ rm -r ci/ ¦ rm {a,.git} ¦ rm -rf $PWD/.git ¦ mv .claude x ¦ mv x .claude",
    "cp x .mcp.json ¦ cp /tmp/settings.json .agentd/ ¦ cp -t . /tmp/.mcp.json ¦ cp -r /tmp/.claude . ¦ ln -s .git x",
    "ls | tee -a .mcp.json ¦ sed -i s/a/b/ .mcp.json ¦ chmod -R 777 .agentd ¦ dd of=.git ¦ sort -o.mcp.json a",
    "cd .agentd && ls > settings.json ¦ cd ci; /bin/rm hook.sh ¦ cd a || cd ci && rm hook.sh ¦ eval cd ci; rm hook.sh",
    "cd x && ls | sort | wc\nrm .mcp.json 2>&1 ¦ printf x >.git",
    "git rm -r .claude ¦ find .agentd -delete ¦ sudo bash -c 'touch a/../.mcp.json' ¦ cat <<E > .mcp.json\nE",
)
def test_protected_files_cannot_be_changed_in_any_mode(command):
    ruling = rules("bypassPermissions", allow=["Bash", "Edit"]).judge("Bash", {"command": command})
    assert (ruling.decision, ruling.layer) == ("deny", "protected")


@each(
    "rm -rf node_modules .github ¦ cp .mcp.json copy ¦ cd build && rm -rf . ¦ (cd ci); rm hook.sh",
    "ls > .agentd/notes.md ¦ find . -name '*.pyc' -delete ¦ rm -rf /tmp/x/.git ¦ mkdir -p .agentd",
)
def test_the_neighbours_of_protected_files_can_be_changed(command):
    assert decide(command, "bypassPermissions") == "allow"


@each(
    "cat .env ¦ wc < .env ¦ cd sub && head ../.env ¦ git show HEAD:.env ¦ grep -e x .env ¦ grep -f.env a",
    "cp .env x ¦ ls > .env ¦ /bin/cat -- .env ¦ sed s/a/b/ .env ¦ cat .e{n,x}v",
)
def test_file_arguments_meet_the_read_rules(command):
    assert decide(command, allow=["Bash"], deny=["Read(.env)"]) == "deny"


@each("grep -rn x . ¦ grep --rec x ¦ rg x ¦ cat *.py ¦ git diff ¦ git log -p ¦ ls -R ¦ find .")
def test_sweeping_readers_lose_their_exemption_under_a_read_rule(command):
    assert decide(command) == "allow"
    assert decide(command, ask=["Read(.env)"]) is None


@each("git status ¦ git log --oneline -3 ¦ grep .env README.md ¦ ls -la")
def test_other_readers_keep_it(command):
    assert decide(command, deny=["Read(.env)"]) == "allow"


def test_a_redirect_is_an_edit():
    assert decide("ls > a", "acceptEdits") == "allow"
    assert decide("ls > a", allow=["Edit(/a)"]) == "allow"
    assert decide("ls > ../a", "acceptEdits") is None
    assert decide("ls > a", "acceptEdits", deny=["Edit(a)"]) == "deny"
    assert decide("ls > $x", "bypassPermissions", deny=["Edit(a)"]) == "ask"


def test_without_a_sandbox_only_rules_allow_commands():
    def bare(command, *allow):
        return decide(command, "bypassPermissions", sandboxed=False, allow=list(allow))

    assert bare("ls") is None
    assert bare("make | wc", "Bash(make)") is None
    assert bare("make > /tmp/a", "Bash(make)") is None
    assert bare("make 2>/dev/null | wc > a", "Bash(make)", "Bash(wc)", "Edit(a)") == "allow"


def test_a_hook_condition_matches_any_part():
    def matches(command):
        return rules().matches("Bash(git push *)", "Bash", {"command": command})

    assert [matches("ls && git push"), matches("git $x"), matches("git status")] == [True, True, False]


def test_narrow_names_only_the_parts_that_need_a_rule():
    narrowed = rules().narrowest_allow_rules("Bash", {"command": "cd src && A=1 make 'a b' | tail > log"})
    assert narrowed == ["Bash(A=1 make 'a b')", "Edit(/src/log)"]


@pytest.mark.parametrize(("command", "wider"), [("rm a*", "rm ab"), ("rm 'a*'", "rm a*"), ("make a:*", "make a b")])
def test_a_star_in_a_command_does_not_widen_its_rule(command, wider):
    allow = rules().narrowest_allow_rules("Bash", {"command": command})
    assert (decide(command, allow=allow), decide(wider, allow=allow)) == ("allow", None)


@each("$x ¦ make $x ¦ make 'a ¦ make && git push ¦ rm .git")
def test_narrow_is_empty_when_no_rule_could_allow_the_command(command):
    assert rules(ask=["Bash(git push)"]).narrowest_allow_rules("Bash", {"command": command}) == []


ARGUMENTS = st.text("ab *?[]\\'\"$(){},:;#~=\né", max_size=6).map(quote) | st.text("ab*?:/", min_size=1, max_size=4)
COMMANDS = st.builds(
    lambda program, arguments: " ".join([program, *arguments]),
    st.sampled_from(["make", "A=1 make", "timeout 5 make", "./run", "sudo make"]),
    st.lists(ARGUMENTS, max_size=3),
)


@settings(max_examples=200, deadline=None, database=None)
@given(COMMANDS, st.sampled_from([" && ", " | ", "; ", " > out; "]), COMMANDS, st.booleans())
def test_the_rules_from_narrow_allow_that_command_and_not_a_longer_one(first, joint, second, sandboxed):
    command = first + joint + second
    allow = rules(sandboxed=sandboxed).narrowest_allow_rules("Bash", {"command": command})
    assert decide(command, allow=allow, sandboxed=sandboxed) == "allow"
    assert decide(f"{command} more", allow=allow, sandboxed=sandboxed) is None
