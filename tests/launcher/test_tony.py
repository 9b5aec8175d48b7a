"""TonY's file and flags, and the distributed shell's flags, on the local engine."""

import json
import sys
import zipfile

import pytest
from support import lines_by_task


def xml(**keys):
    rows = "".join(
        f"<property><name>tony.{key.replace('_', '.')}</name><value>{value}</value></property>\n"
        for key, value in keys.items()
    )
    return f'<?xml version="1.0"?>\n<configuration>\n{rows}</configuration>\n'


def shapes(plan):
    fields = ("replicas", "memory_bytes", "cpus", "gpus", "service")
    return {name: tuple(role[field] for field in fields) for name, role in plan["roles"].items()}


SIZED = xml(worker_instances=4, worker_memory="4G", worker_gpus=1, ps_memory=3072)


@pytest.mark.parametrize(
    "saved",
    [
        SIZED,
        "\ufeff" + SIZED.replace("\n", "\r\n"),
        SIZED.encode("utf-16"),
        SIZED.replace(">4<", ">\n 4\n<"),
    ],
    ids=["clean", "windows", "utf-16", "spaces"],
)
def test_a_ps_that_is_sized_but_not_counted(gl, saved):
    plan = gl.json("plan", gl.job(saved, "tony.xml"))
    assert shapes(plan) == {"worker": (4, 4 << 30, 1, 1, False), "ps": (1, 3 << 30, 1, 0, True)}
    warnings = "\n".join(plan["warnings"])
    assert "tony.ps.memory: there is no tony.ps.instances, so there is one ps" in warnings
    assert "Gangline fails a job in which any worker fails" in warnings


@pytest.mark.parametrize(
    ("folder", "flags", "env"),
    [
        (".", [], {}),
        ("tony", [], {}),
        ("tony", [], {"CLASSPATH": "tony/*:./tony/"}),
        ("MyJob", ["-src_dir", "MyJob/src/"], {}),
        ("conf", [], {"CLASSPATH": "a.jar:conf"}),
        ("conf", [], {"HADOOP_CLASSPATH": "conf"}),
        ("conf", [], {"HADOOP_CONF_DIR": "conf"}),
    ],
)
def test_the_file_is_found_where_it_is_kept(gl, folder, flags, env):
    (gl.folder / folder / "src").mkdir(parents=True)
    gl.job(SIZED, f"{folder}/tony.xml")
    plan = gl.json("plan", "-executes", "train.py", *flags, env=env)
    assert shapes(plan) == {"worker": (4, 4 << 30, 1, 1, False), "ps": (1, 3 << 30, 1, 0, True)}


def test_two_files_are_not_chosen_between(gl):
    for folder, count in (("tony", 2), ("conf", 3)):
        (gl.folder / folder).mkdir()
        gl.job(xml(worker_instances=count), f"{folder}/tony.xml")
    flags, env = ["-executes", "true"], {"CLASSPATH": "conf"}
    said = gl("run", *flags, env=env, expect=125).stderr
    assert "could be tony/tony.xml or conf/tony.xml; name it with -conf_file" in said
    assert ": 3 tasks" in gl("run", *flags, "-conf_file", "conf/tony.xml", env=env).stderr


def test_no_configuration_is_an_error(gl):
    for command in ("plan", "run"):
        said = gl(command, "-executes", "true", expect=125).stderr
        assert "there is no tony.xml" in said
    assert "warning" not in gl("run", "-executes", "true", *said.split()[-2:]).stderr
    assert ": 2 tasks" in gl("run", "-executes", "true", "-n", 2).stderr
    said = gl("run", "-executes", "true", "-conf", "tony.application.name=x").stderr
    assert "no tony.ROLE.instances is set, so the job is one worker" in said


def test_the_sites_file_goes_over_the_jobs_and_under_conf(gl):
    gl.job(xml(worker_memory="1g", worker_vcores=2), "tony-site.xml")
    gl.job(xml(worker_instances=3, worker_memory="4g"), "tony.xml")
    flags = ["-executes", "x", "-conf", "tony.worker.vcores=4"]
    plan = gl.json("plan", *flags, env={"TONY_CONF_DIR": "."})
    assert shapes(plan) == {"worker": (3, 1 << 30, 4, 0, False)}


def test_variables_that_expand_without_end_are_refused(gl):
    copies = {f"copy{n}": "${tony.long}" for n in range(5000)}
    said = gl("plan", gl.job(xml(long="x" * 900_000, **copies), "tony.xml"), expect=125).stderr
    assert "tony.xml: with their ${variables} filled in, the values come to more than 16" in said


def test_keys_are_taken_or_reported(gl):
    keys = {
        "application_name": "n${tony.worker.instances}",
        "application_timeout": 90000,
        "am_retry-count": 2,
        "worker_instances": 1,
        "ps_instances": 0,
        "tensorboard_instances": 1,
        "tensorboard_command": "board",
        "history_location": "/h",
        "chef_memory": "1g",
    }
    job = gl.job(xml(**keys), "job")
    plan = gl.json(
        "plan", job, "--conf", "tony.worker.instances=3", "-executes=x", "--memory", "1g"
    )
    assert (plan["name"], plan["restarts"], plan["timeouts"]["run"]) == ("n3", 2, 90)
    assert shapes(plan) == {
        "worker": (3, 1 << 30, 1, 0, False),
        "tensorboard": (1, 2 << 30, 1, 0, True),
    }
    assert plan["roles"]["tensorboard"]["on_failure"] == "ignore"
    assert [one.split(": has no effect")[0] for one in plan["warnings"] if "no effect" in one] == [
        "job:10: tony.history.location",
        "job:11: tony.chef.memory",
    ]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (xml(worker_memory="lots"), [], 'tony.xml:3: tony.worker.memory: "lots" is not a size'),
        (xml(application_framework="jax"), [], '"jax" is not one of: tensorflow'),
        (xml(worker_instances=1)[:-5], [], "tony.xml:4: "),
        (xml(worker_instances=1), [], "give -executes"),
        (xml(ps_instances=1), ["-executes", "x"], "set tony.worker.instances"),
        (xml(), ["-conf", "tony.x"], "write tony.KEY=VALUE"),
        (xml(), ["-executes", "x", "-src_dir", "gone"], '-src_dir: there is no "gone"'),
        (xml(), ["-execute", "x"], "did you mean --executes?"),
        (
            xml(containers_resources="tony.xml::a,/etc/passwd::a"),
            ["-executes", "x"],
            'would both be "a"',
        ),
    ],
)
def test_a_wrong_job(gl, text, flags, message):
    assert message in gl("run", gl.job(text, "tony.xml"), *flags, expect=125).stderr


def variables(gl, **keys):
    """Each task's. The services stay until all have printed."""
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    wait = "touch $JOB_NAME$TASK_INDEX.up; until [ $(ls *.up | wc -l) = 4 ]; do sleep 0.05; done"
    job = gl.job(xml(**keys), "tony.xml")
    done = gl(
        "run", job, "-executes", f"{sys.executable} -c '{code}'; {wait}", "-shell_env", "A=$b c"
    )
    return {task: json.loads(line) for task, [line] in lines_by_task(done.stdout).items()}


def test_tensorflows_variables(gl):
    tasks = variables(
        gl, worker_instances=2, ps_instances=1, chief_instances=1, execution_envs="X=1, Y=2"
    )
    cluster = json.loads(tasks["ps:0"]["TF_CONFIG"])["cluster"]
    for name, env in tasks.items():
        assert f"{env['JOB_NAME']}:{env['TASK_INDEX']}" == name
        assert (env["TASK_NUM"], env["A"], env["X"], env["Y"]) == ("3", "$b c", "1", "2")
        assert json.loads(env["CLUSTER_SPEC"]) == cluster
        assert (env["IS_CHIEF"] == "true") == ("TB_PORT" in env) == (name == "chief:0")


def test_pytorchs_variables(gl):
    tasks = variables(gl, worker_instances=4, application_framework="PyTorch")
    first = json.loads(tasks["worker:3"]["CLUSTER_SPEC"])["worker"][0]
    assert [tasks["worker:3"][name] for name in ("INIT_METHOD", "RANK", "WORLD")] == [
        f"tcp://{first}",
        "3",
        "4",
    ]


def test_mxnets_variables(gl):
    counts = {"worker_instances": 2, "server_instances": 1, "scheduler_instances": 1}
    env = variables(gl, **counts, application_framework="mxnet")["server:0"]
    root = f"{env['DMLC_PS_ROOT_URI']}:{env['DMLC_PS_ROOT_PORT']}"
    assert [root] == json.loads(env["CLUSTER_SPEC"])["scheduler"]
    assert [env[f"DMLC_{name}"] for name in ("ROLE", "NUM_SERVER", "NUM_WORKER")] == [
        "server",
        "1",
        "2",
    ]


@pytest.mark.parametrize("script", ["go.sh", "src/go.sh", "./code/src/go.sh"])
def test_sources_a_venv_and_resources(gl, script):
    (gl.folder / "code/src").mkdir(parents=True)
    gl.job('echo "$@" $(cat words data/a $(dirname $0)/note); echo changed >note', "code/src/go.sh")
    gl.job("three", "code/src/note")
    gl.job("one ", "text")
    with zipfile.ZipFile(gl.folder / "venv.zip", "w") as archive:
        archive.writestr("env/python", '#!/bin/sh\nexec sh "$@"')
        archive.writestr("a", "two ")
    done = gl(
        *("run", "--src_dir=code/src/", "-executes", script, "-task_params", "'{rank}'"),
        *("-python_venv", "venv.zip", "-python_binary_path", "env/python"),
        *(
            "-conf",
            "tony.containers.resources=text::words",
            "tony.containers.resources=venv.zip::data#archive",
        ),
    )
    assert done.stdout == "[worker:0] {rank} one two three\n"
    assert (gl.folder / "code/src/note").read_text() == "three"


def test_the_distributed_shells_flags(gl):
    flags = ["-num_containers", 3, "-container_resources", "memory-mb=512,vcores=2,yarn.io/gpu=0"]
    flags += ["-shell_command", "echo", "-shell_args", "--lr", "$A", "-timeout", 60000, "-debug"]
    plan = gl.json("plan", *flags)
    assert (shapes(plan), plan["timeouts"]["run"]) == ({"worker": (3, 512 << 20, 2, 0, False)}, 60)
    assert "-debug: has no effect" in plan["warnings"]
    assert gl("run", *flags, "-shell_env", "A=1").stdout.count("] --lr 1\n") == 3
    doubt = gl("run", "-shell_command", "x", "-shell_args", "a", "--workers", 2, expect=125)
    assert "is --workers Gangline's, or the program's?" in doubt.stderr


def test_yarn_without_hadoop(gl):
    done = gl(
        "run",
        "--on",
        "yarn",
        "--",
        "true",
        env={"PATH": "/none", "HADOOP_HOME": "/none"},
        expect=125,
    )
    assert "there is no `hadoop` on the PATH" in done.stderr or "built without Maven" in done.stderr
