"""Reading jobs from files and flags."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

FULL = """\
name: fashion
command: [python, train.py, --epochs, 5]
roles:
  Worker: {replicas: 4, cpus: 2, memory: 4g, gpus: 1}
  ps: {replicas: 1, cpus: 500m, memory: 2g, image: other/ps}
  tensorboard: {command: "tensorboard --logdir logs --port {port}", on_failure: ignore}
success: all
image: example/train:1
env: {TOKEN: hunter2}
restarts: 2
placement: spread
timeouts: {start: 5m, run: 12h, stall: 10m}
yarn: {queue: ml}
"""


def resolved(plan):
    return {key: value for key, value in plan.items() if key != "warnings"}


def test_plan_resolves_a_whole_file(gl):
    plan = gl.json("plan", gl.job(FULL))
    assert (plan["name"], plan["restarts"], plan["timeouts"]["run"]) == ("fashion", 2, 43200)
    promised = ("replicas", "cpus", "memory_bytes", "gpus", "service", "command", "image")
    train = ["python", "train.py", "--epochs", "5"]
    assert {name: [role[key] for key in promised] for name, role in plan["roles"].items()} == {
        "worker": [4, 2, 4 << 30, 1, False, train, "example/train:1"],
        "ps": [1, 0.5, 2 << 30, 0, True, train, "other/ps"],
        "tensorboard": [
            1,
            None,
            None,
            0,
            True,
            "tensorboard --logdir logs --port {port}",
            "example/train:1",
        ],
    }
    assert gl.json("ls") == []


def test_plan_shows_the_fewest_replicas_of_an_elastic_role(gl):
    path = gl.job("command: x\nroles: {worker: {replicas: 4, min_replicas: 2}, ps: {}}")
    roles = gl.json("plan", path)["roles"]
    assert (roles["worker"]["min_replicas"], roles["ps"]["min_replicas"]) == (2, None)


def test_what_has_no_effect_is_said_with_its_line(gl):
    warnings = "\n".join(
        gl.json("plan", gl.job(FULL), env={"CUDA_VISIBLE_DEVICES": ""})["warnings"]
    )
    for place in (
        "5: roles.ps.image",
        "8: image",
        "11: placement",
        "13: yarn",
        "4: roles.worker.gpus",
    ):
        assert f"job.yaml:{place}" in warnings
    run = gl("run", "--image", "x", "--queue", "ml", "--", "true")
    assert [line.split(": ")[2] for line in run.stderr.splitlines() if "warning" in line] == [
        "--queue",
        "--image",
    ]


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("roles: {workers: {}}", [], 'did you mean "worker"'),
        ("roles: {worker: {gpus: 8}}\nenv: {CUDA_VISIBLE_DEVICES: 0}", [], "gpus: ignored"),
        ("roles: {chief: {command: old}, worker: {}}", [], "chief.command: is kept"),
        ("roles: {trainer: {}, reader: {}}", ["-n", 3], "adds a role"),
        ("roles: {worker: {}, ps: {min_replicas: 1}}", [], "only a gang's ranks"),
    ],
)
def test_likely_surprises_get_a_warning(gl, text, flags, words):
    (warning,) = gl.json("plan", gl.job(text), *flags, "--", "true")["warnings"][:1]
    assert words in warning


def test_flags_override_the_file(gl):
    flags = [
        "-n2",
        "--memory=1g",
        "--name",
        "other",
        "--restarts",
        0,
        "--image",
        "new",
        "--start-timeout",
        30,
    ]
    plan = gl.json("plan", gl.job(FULL), *flags, "--", "echo", "--help")
    worker, ps = plan["roles"]["worker"], plan["roles"]["ps"]
    assert (worker["replicas"], worker["memory_bytes"], worker["command"]) == (
        2,
        1 << 30,
        ["echo", "--help"],
    )
    assert (ps["memory_bytes"], ps["image"]) == (2 << 30, "new")
    assert (plan["name"], plan["restarts"], plan["timeouts"]["start"]) == ("other", 0, 30)


def test_the_default_file_is_used_only_without_a_command(gl):
    gl.job("command: echo from the file\nname: filed", "gangline.yaml")
    assert gl("run").stdout == "[worker:0] from the file\n"
    assert gl.json("plan", "--", "python", "-u", "src/train.py")["name"] == "train"


@pytest.mark.parametrize(
    "saved",
    [
        FULL.replace("\n", "\r\n").encode(),
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        ("---\n# comment\n\n" + FULL + "\n\n---\n").encode(),
        FULL.rstrip().encode(),
        FULL.replace("replicas", "Replicas")
        .replace("4g", "4 GB")
        .replace("spread", "SPREAD")
        .encode(),
        FULL.replace("on_failure", "on-failure").replace("12h", "720 minutes").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "markers", "no-newline", "case", "spelling"],
)
def test_files_as_people_save_them(gl, saved):
    assert resolved(gl.json("plan", gl.job(saved))) == resolved(gl.json("plan", gl.job(FULL)))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("command: [a, b\nname: x", 2, "close the ["),
        ("command: a\nroles:\n\tworker: {}", 3, "spaces, not tabs"),
        ("command: a\nname: caf\xe9\n".encode("latin-1"), 2, "save the file as UTF-8"),
        ("name:\xa0x\ncommand: a", 2, "no-break space"),
        ("command: a\ntimeouts:\n  \xa0run: 1h", 3, "no-break spaces"),
        ("```yaml\ncommand: a\n```", 1, "remove the ```"),
        ("command: a\nrestrats: 1", 2, 'did you mean "restarts"'),
        ("command: a\nroles:\n  worker:\n    replica: 2", 4, 'did you mean "replicas"'),
        ("command: a\nreplicas: 2", 2, "belongs to a role"),
        ("command: a\nroles:\n  worker:\n  replicas: 2", 4, "indent it under one"),
        ("command: a\nroles:\n  worker: {memory: 4 gigs}", 3, '"4 gigs" is not a size; write 4g'),
        ("command: a\nroles:\n  worker: {memory: 4096}", 3, "write a unit"),
        ("command: a\nroles:\n  worker: {replicas: -1}", 3, "whole number from 0 to 10000"),
        ("command: a\nroles:\n  worker: {replicas:2}", 3, "colon and then a space"),
        ("command: a\nroles:\n  worker: {}\n  WORKER: {}", 4, "already a role"),
        ("command: a\nroles:\n  chief: {replicas: 2}", 3, "a job has one chief"),
        ("command: a\nroles:\n  chief: {}\n  master: {}", 4, "not both"),
        ("command: a\nroles: {ps: {}}", 2, "no task to wait for"),
        ("command: a\ncommand: b", 2, "already set on line 1"),
        ("command: a\nrestarts:", 2, "has no value"),
        ("command: a\ntimeouts: {run: soon}", 2, "write 90s"),
        ("command: a\nenv: [A=secret]", 2, "write {NAME: value}"),
        ("command: a\nengine: slurm", 2, "one of: local"),
        ("command: a\nyarn:\n  label: x\n  qeue: ml", 4, 'did you mean "queue"'),
        ("command: a\nyarn:\n  master_memory: big", 3, 'yarn.master_memory: "big" is not a size'),
        ("command: a\nyarn:\n  queue: [a, b]", 3, "yarn.queue: a list is not"),
        ("command: a\nspark:\n  conf: a.secret=b", 3, "spark.conf: takes names and values"),
        ("command: a\nkubernetes:\n  wait: maybe", 3, "is not true or false"),
        ("command: a\nkubernetes: [a]", 2, "a list is not a mapping"),
        ("command: [a, {port}]", 1, "put quotes around"),
        ("command: a {hosts:ps}", 1, "names no role"),
        ("command: a\n---\ncommand: b", 3, "second document"),
        ("name: x\nroles:\n  worker: {}", 3, "has no command"),
        ("name: x\ncommand: [no-such-program]", 2, "no such program"),
        ("name: x\ncommand: no-such-program --flag", 2, "no such program"),
        ("command: [job.yaml]", 1, "not an executable file"),
        (
            "command: 'true'\nfiles: [hdfs://name/a.py]",
            2,
            "local engine cannot fetch hdfs://name/a.py",
        ),
        ("command: 'true'\nfiles: [missing/]", 2, 'there is no "missing/"'),
        ("command: 'true'\nroles:\n  worker: {replicas: 3, gpus: 1}", 3, "ask for 3 GPUs"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_starts(gl, text, line, words):
    done = gl("run", gl.job(text), expect=125, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert done.stderr.startswith(f"gangline: job.yaml:{line}: ")
    assert words in done.stderr
    assert "secret" not in done.stderr
    assert not gl.home.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run", "no gangline.yaml here"),
        ("run missing.yaml", "missing.yaml: No such file"),
        ("run train.py", "gangline run -- python train.py"),
        ("run python train.py", "put -- before the command"),
        ("run -n 0 -- true", '-n: "0" is not a whole number from 1'),
        ("run --memory lots -- true", '--memory: "lots" is not a size'),
        ("run --restart 1 -- true", "did you mean --restarts"),
        ("run --env NOT_SET_ANYWHERE -- true", "is not set here"),
        ("run --cpus", "needs a value"),
        ("run /dev/zero", "at most 1 MiB"),
        ("run /dev/null", "the file is empty"),
        ("status nothing", 'no run "nothing"'),
        ("stauts", 'did you mean "status"'),
    ],
)
def test_wrong_arguments_are_refused(gl, arguments, words):
    assert words in gl(*arguments.split(), expect=125).stderr


@pytest.mark.parametrize("command", ["run", "plan", "ls", "status", "logs", "kill", "rm"])
def test_every_command_has_help(gl, command):
    assert gl(command, "--help").stdout.startswith(f"Usage: gangline {command} ")
    assert f"\n  {command} " in gl("--help").stdout


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0{"), max_size=30)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(word=TEXT, value=TEXT)
def test_arguments_and_variables_arrive_unchanged(gl, word, value):
    script = 'printf "%s|%s" "$1" "$V" > seen'
    gl("run", "--env", f"V={value}", "--", "sh", "-c", script, "sh", word)
    assert (gl.folder / "seen").read_bytes().decode() == f"{word}|{value}"


def test_variables_are_secret_from_the_plan_and_the_record(gl):
    assert "hunter2" not in gl("plan", gl.job(FULL)).stdout + json.dumps(
        gl.json("plan", "job.yaml")
    )
    gl("run", "--env", "TOKEN", "--", "sh", "-c", 'test "${#TOKEN}" = 7', env={"TOKEN": "hunter2"})
    assert not any(b"hunter2" in path.read_bytes() for path in gl.home.rglob("*") if path.is_file())


LONG = "x" * 50_000
DEEP = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("flags", "text", "words"),
    [
        (["plan"], f"command: [echo, &a {LONG}{', *a' * 90_000}]", "more than 1 MiB"),
        (["plan"], f"a: &a {{? {LONG} : 1}}\nb: [{'{<<: *a}, ' * 99}]", "more than 1 MiB"),
        (["plan"], f"kind: TFJob\na: &a [{LONG}]\nb: [{'*a, ' * 99}]", "more than 1 MiB"),
        (["plan"], f"a0: &a0 x\n{DEEP}", "nested more than 32 deep"),
        (["sweep", "--list"], f"- {{a: &a {LONG}}}\n" + "- {a: *a}\n" * 30_000, "more than 1 MiB"),
    ],
    ids=["text", "merged keys", "manifest", "depth", "a sweep's list"],
)
def test_aliases_do_not_lift_the_limits(gl, flags, text, words):
    said = gl(*flags, gl.job(text), "--", "true", expect=125).stderr
    assert said.startswith("gangline: job.yaml:")
    assert f"{words}, which is the limit" in said
