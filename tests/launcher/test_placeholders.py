"""Placeholders in a command; above all, that real shells never run a trial's value."""

import json
import random
import shutil
import sys

import pytest
from support import need, python

SEED = 0
VALUES = [
    *("0.1", "a b;touch RAN", "$(touch RAN)", "`touch RAN`", "a[$(touch RAN)]", "*", "", "$$ $1"),
    *("';touch RAN;'", '";touch RAN;"', "x\ntouch RAN\n#", "END\ntouch RAN\n#", "\\", "é }"),
    *("END", "A=1", "a,b", "done", "-n", "~", "{v}"),
]
SHOW = 'printf "[%s]\\n" {v}'


def sweep(gl, command, values=VALUES, **options):
    rows = gl.job(json.dumps([{"v": value} for value in values]), "list.json")
    source = [gl.job(json.dumps({"command": command}))] if command else ["job.yaml"]
    done = gl("sweep", "--list", rows, *source, **options)
    assert not (gl.folder / "RAN").exists(), command
    return done


def outputs(gl, count):
    return [gl("logs", "last", f"trial:{i}", "--raw").stdout for i in range(count)]


def assert_shows(gl, command, values=VALUES[1:4]):
    sweep(gl, command, values)
    assert outputs(gl, len(values)) == [f"[{value}]\n" for value in values]


@pytest.mark.parametrize(
    "start",
    [
        "bash -c",
        "/bin/dash -ec",
        "bash -o errexit -c",
        "bash -eo nounset -c",
        "bash -oc errexit",
        "bash --norc --rcfile /dev/null +x -O extglob -c",
        "bash -c --",
        "bash -c -e",
        "env -i sh -c",
        "env -u HOME A=1 nice -n 5 timeout -s KILL 1m stdbuf -oL bash -c",
        "busybox sh -c",
    ],
)
def test_however_the_shell_is_started(gl, start):
    need(shutil.which(start.split()[0]), start.split()[0])
    assert_shows(gl, [*start.split(), SHOW])


def test_a_script_keeps_its_own_arguments(gl):
    script = '[ "$0 $# $1" = "name 2 one" ] && [ "$2" = {v} ] && ' + SHOW
    assert_shows(gl, ["sh", "-c", script, "name", "one", "{v}"])


@pytest.mark.parametrize(
    "command",
    [
        SHOW,
        f'eval "$(echo A=1)"; touch empty; . ./empty >log; trap \'rm -f "$A.tmp"\' EXIT; {SHOW}',
        'sh -c \'printf "[%s]\\n" "$1"\' sh {v}',
        'f() { printf "[%s]\\n" "$4"; }; f --mode eval parallel {v}',
        'P=printf; $P "[%s]\\n" {v} 2>&1 | cat',
        ["bash", "-c", 'a=(--mode eval {v}); printf "[%s]\\n" "${a[@]}" | tail -n 1'],
        ["printf", "[%s]\\n", "{v}"],
        [sys.executable, "-c", "import sys; print(f'[{sys.argv[2]}]')", "-c", "{v}"],
    ],
)
def test_what_only_looks_dangerous_runs(gl, command):
    assert_shows(gl, command)


# Ways to write the word <value>, and ways to print [word]. They avoid `a; b`, since bash 5.2 loses
# the semicolon after a here-document inside $(...).
WORDS = ["\\<{v}\\>", '"<{v}>"', "'<{v}>'", "'<'{v}\">\"", '"<$none{v}>"', "\"${none:-<}\"{v}'>'"]
PRINTS = [
    "printf '[%s]\\n' WORD",
    "x=WORD && printf '[%s]\\n' \"$x\"",
    "for x in WORD; do printf '[%s]\\n' \"$x\"; done",
    "printf '%s\\n' \"[$(printf %s WORD)]\"",
    "printf \\\n  '[%s]\\n' WORD 2>&1",
    "cat <<END\n[<{v}>]\nEND",
    "cat <<-END | cat\n\t[$(printf %s WORD)]\n\tEND",
    ": <<'A'; cat <<END\ndon't \"\nA\n[<{v}>]\nEND",
]
BACKQUOTED = [
    'x=`printf %s "<{v}>"` && printf \'[%s]\\n\' "$x"',
    "printf '[%s]\\n' \"`printf %s '<{v}>'`\"",
]
# What prints nothing, and would mislead a reader that only counts quotes.
NOISE = [
    "# don't {v}",
    ': "it\'s" \\" a#b',
    ": '\"' # \"",
    ": \\' \"\\\"\" '\\'",
    ': "$(: ")")" ${#none} $#',
    ": <<END\n' ( `: \"'\"`\nEND",
    ': <<\\X\n$( "\nX',
    "case ')' in (a) ;; b|')') ;; esac",
]
NESTS = [
    "(\nBODY\n)",
    "{\nBODY\n}",
    "if true; then\nBODY\nfi",
    "f() {\nBODY\n}\nf",
    "printf '%s\\n' \"$(\nBODY\n)\"",
    "printf '%s\\n' \"$(case a in a)\nBODY\n;; esac)\"",
]


def make_script(chance, depth=0):
    """A script, and how many times it prints [<value>]."""
    if depth < 3 and chance.random() < 0.6:
        parts = [make_script(chance, depth + 1) for _ in range(chance.randint(1, 2))]
        body = "\n".join([*(text for text, _ in parts), *chance.sample(NOISE, 1)])
        return chance.choice(NESTS).replace("BODY", body), sum(count for _, count in parts)
    line = chance.choice(PRINTS + BACKQUOTED).replace("WORD", chance.choice(WORDS))
    return "\n".join([*chance.sample(NOISE, 2), line]), 1


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_value_is_text_wherever_it_stands(gl, shell):
    need(shutil.which(shell), shell)
    chance = random.Random(SEED)
    for _ in range(12):
        script, count = make_script(chance)
        sweep(gl, [shell, "-c", f"exec >$GANGLINE_TRIAL.out\n{script}"])
        for trial, value in enumerate(VALUES):
            assert (gl.folder / f"{trial}.out").read_text() == f"[<{value}>]\n" * count, script


@pytest.mark.parametrize(
    "command",
    [
        "eval echo {v}",
        "if command eval 'echo {v}'; then :; fi",
        'x={v}; eval "echo $x"',
        "trap 'echo {v}' EXIT",
        "sh -c 'echo {v}'",
        '$SHELL -c "echo {v}"',
        'echo "$(nice bash -ec "echo {v}")"',
        "echo echo {v} | sh",
        "echo echo {v} >go.sh; sh -e ./go.sh",
        'cat >"$f" <<END\necho {v}\nEND\nchmod +x $f; $f',
        "echo echo {v} | sh $flags",
        'run="bash -c"; $run "echo {v}"',
        ["bash", "-c", "eval a=({v})"],
        "sh <<END\necho {v}\nEND",
        "echo {v} | xargs -I% sh -c 'echo %'",
        "cat <<'END'\n{v}\nEND",
        "echo \\{v}",
        "echo ${none:-{v}}",
        "echo `echo \\`echo {v}\\``",
        "echo $(({v} + 1))",
        "echo 'not closed {v}",
        ["bash", "-c", "echo $'{v}'"],
        ["bash", "-c", "n={v}; echo $((n + 1))"],
        ["bash", "-c", "[[ 1 && {v} -eq 1 ]]"],
        ["bash", "-c", "declare -i n={v}"],
        ["bash", "-c", "a[{v}]=1"],
        ["bash", "-c", "n={v}; echo ${PATH:n}"],
        ["bash", "-c", "printf -v {v} 1"],
        ["bash", "-c", "echo >&{v}"],
        ["bash", "-c", "source <(echo echo {v})"],
        ["sh", "-c", 'eval "echo $1"', "sh", "{v}"],
        ["sh", "-c", 'exec "$@"', "sh", "sh", "-c", "echo {v}"],
        ["env", "-S", "sh -c 'echo {v}'"],
        ["flock", "lock", "-c", "{v}"],
        ["sudo", "-i", "echo", "{v}"],
        ["su", "-c", "echo {v}"],
        ["ssh", "-V", "echo", "{v}"],
        ["./launcher", "sh", "-c", "echo {v}"],
        ["./my-shell", "-c", "echo {v}"],
    ],
    ids=str,
)
def test_where_it_could_be_run_it_is_refused(gl, command):
    said = sweep(gl, command, ["1", "a[$(touch RAN)]"], expect=125).stderr
    assert said.startswith("gangline: job.yaml:1: command: {v} cannot be kept as text when it is")
    assert '"$GANGLINE_PARAM_v"' in said
    assert gl.json("ls") == []


@pytest.mark.parametrize("outer", ["eval '%s'", "bash -c '%s'", "sh <<'END'\n%s\nEND"])
def test_the_variable_that_is_advised_works(gl, outer):
    command = outer % SHOW.replace("{v}", '"$GANGLINE_PARAM_v"')
    assert_shows(gl, command)
    assert "warning" not in sweep(gl, command).stderr


def test_plain_values_may_stand_anywhere(gl):
    script = "eval echo $(({v} + 1)) {1..{v}}; sh -c 'echo {v}'; cat <<'END'\n{v}\nEND"
    sweep(gl, ["bash", "-c", script], ["2"])
    assert outputs(gl, 1) == ["3 1 2\n2\n2\n"]
    assert "cannot be kept" in sweep(gl, ["bash", "-c", script], ["END"], expect=125).stderr


def test_keys_that_would_share_a_variable_are_refused(gl):
    said = gl("sweep", "--grid", "a-b=1", "--grid", "a_b=2", "--", "true", expect=125).stderr
    assert "the keys a-b and a_b would share the variable GANGLINE_PARAM_a_b" in said


def test_doubled_braces_are_text(gl):
    words = ["{{index}}", "{{hosts:ps}}", "{{{index}}}", '{"a":{index}}', "{{other}}", "{{v}}{v}"]
    done = gl("sweep", "--grid", "v=1", "--", "echo", *words)
    assert done.stdout.endswith('] {index} {hosts:ps} {{index}} {"a":0} {{other}} {v}1\n')
    code = "for index in range(2): print(f'batch {{index}}')"
    assert gl("run", *python(code)).stdout == "[worker:0] batch 0\n[worker:0] batch 1\n"


def pytorchjob(gl, command):
    pod = {"spec": {"containers": [{"name": "pytorch", "command": command}]}}
    spec = {"pytorchReplicaSpecs": {"Worker": {"restartPolicy": "Never", "template": pod}}}
    return gl.job(json.dumps({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": spec}))


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("for index in [7]: print(f'{index} {{index}}')", "7 {index}"),
        ("print('{rank}{port}')", "{rank}{port}"),
        ("hosts = 1; print(f'{hosts:03d}')", "001"),
        ("import sys; print(sys.argv[1], '{index}')", "--task=0 {index}"),
        ("print('{index}', '{hosts:worker}'.split(':')[0])", "0 127.0.0.1"),
    ],
)
def test_a_kubeflow_files_script_is_left_alone(gl, script, printed):
    job = pytorchjob(gl, [sys.executable, "-c", script, "--task={index}"])
    assert gl("run", job).stdout == f"[worker:0] {printed}\n"


def test_a_command_after_a_kubeflow_file_is_filled_in(gl):
    done = gl("run", pytorchjob(gl, ["false"]), "--", "sh", "-c", "echo I am {role}")
    assert done.stdout == "[worker:0] I am worker\n"


@pytest.mark.parametrize(
    "command", [["sh", "-c", f": $(RANK); {SHOW}"], ["printf", "[%s]\\n%.0s", "{v}", "$(RANK)"]]
)
def test_kubernetes_references_in_a_value_are_not_expanded(gl, command):
    pytorchjob(gl, command)
    assert_shows(gl, None, ["$(RANK) $$", "$(touch RAN)"])
