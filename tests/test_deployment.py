"""The compose file and the Kubernetes manifests: validated, and run in network namespaces."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from agenttrace.deploy.local.services import DURABILITY, MODULE_SETTINGS
from agenttrace.graph.database.versions import IMAGE
from tests.cluster import SECRETS, Cluster, Container, image_settings
from tests.fleet import LEDGER, PROBE, finish, lines, outcomes, states, until, wait_for_file
from tests.programs import ROOT, program
from tests.serving import fetch, samples
from tests.test_docs import block

KUBERNETES = yaml.safe_load((ROOT / "deploy/kubernetes.yaml").read_text())["items"]
ROLES = {"database", "broker", "api", "coordinator", "executor", "verifier", "recovery", "flower"}
WORKSPACE = "/data/workspaces/default/w"


def compose(*arguments, secrets=SECRETS, file="compose.yaml"):
    files = ["--file", ROOT / "deploy" / file, "--env-file", os.devnull]
    argv = [program("docker-compose"), *files, *arguments]
    return subprocess.run(argv, env=secrets, capture_output=True, text=True)


def services_of(file):
    return json.loads(compose("config", "--format=json", file=file).stdout)["services"]


def composed(file="compose.yaml"):
    def unescaped(words):
        return words and [word.replace("$$", "$") for word in words]

    containers = {}
    for name, service in services_of(file).items():
        mounts = service.get("volumes", ())
        form, *test = service["healthcheck"]["test"]
        if name not in ("api", "flower"):
            assert not service.keys() & {"ports", "container_name"}, "else it cannot be scaled"
        containers[name] = Container(
            service["image"],
            unescaped(service.get("entrypoint")),
            service.get("command") or [],
            service["environment"],
            {m["target"]: m["source"] for m in mounts if m["type"] == "volume"},
            ["sh", "-c", *test] if form == "CMD-SHELL" else test,
            {m["target"]: m["source"] for m in mounts if m["type"] == "bind"},
        )
    return containers


def manifested(items=KUBERNETES, secrets=SECRETS):
    containers = {}
    for item in items:
        for spec in item["spec"].get("template", {}).get("spec", {}).get("containers", ()):
            env = {}
            for variable in spec["env"]:
                env[variable["name"]] = (
                    secrets[variable["valueFrom"]["secretKeyRef"]["key"]]
                    if "valueFrom" in variable
                    else re.sub(r"\$\((\w+)\)", lambda m, env=env: env[m[1]], variable["value"])
                )
            probe = spec["readinessProbe"]
            ask = "from urllib.request import urlopen; urlopen('http://localhost:{port}{path}')"
            containers[item["metadata"]["name"]] = Container(
                spec["image"],
                spec.get("command"),
                spec.get("args", []),
                env,
                {m["mountPath"]: m.get("subPath", m["name"]) for m in spec.get("volumeMounts", ())},
                probe["exec"]["command"]
                if "exec" in probe
                else ["python", "-c", ask.format(**probe["httpGet"])],
            )
    return containers


@pytest.mark.parametrize("read", [composed, manifested])
def test_images_are_pinned_and_the_database_is_set_like_the_local_one(read):
    containers = read()
    assert containers.keys() == ROLES
    assert all(re.search(r":v?\d+\.\d+\.\d+$", found.image) for found in containers.values())
    assert containers["database"].image == IMAGE
    settings = {**DURABILITY, **MODULE_SETTINGS}
    del settings["aof-use-rdb-preamble"]  # Redis's default
    for name, value in settings.items():
        assert f"{name} {value}" in containers["database"].entrypoint[-1]
    assert int(image_settings()[2]) > 0


def test_one_service_builds_the_image_and_none_pulls_it():
    services = services_of("compose.yaml").values()
    [image] = [service["image"] for service in services if "build" in service]
    ours = [(s["image"], s["pull_policy"]) for s in services if "agenttrace" in s["image"]]
    assert ours == [(image, "never")] * 6
    assert manifested()["api"].image == image


def test_each_pod_makes_its_folders_on_the_shared_volume_as_its_own_user(tmp_path):
    pods = [item["spec"].get("template", {}).get("spec", {}) for item in KUBERNETES]
    sharing = [pod for pod in pods if "volumes" in pod]
    [first] = sharing[0]["initContainers"]
    assert all(pod["initContainers"] == [first] for pod in sharing)
    assert first["volumeMounts"] == [{"name": "shared", "mountPath": first["workingDir"]}]
    user = int(image_settings()[2]) if os.getuid() == 0 else None

    def start(mode):
        tmp_path.chmod(mode)
        options = {"cwd": tmp_path, "user": user, "capture_output": True, "text": True}
        return subprocess.run(first["command"], env={"PATH": os.defpath}, **options)

    refused = start(0o555)
    assert refused.returncode
    assert "User 10001 must own" in refused.stderr
    assert start(0o777).returncode == 0
    mounted = {m["subPath"] for pod in sharing for m in pod["containers"][0]["volumeMounts"]}
    owners = {folder.name: folder.stat().st_uid for folder in tmp_path.iterdir()}
    assert owners == dict.fromkeys(mounted, user or os.getuid())


@pytest.mark.parametrize("name", SECRETS)
def test_compose_has_no_default_password(name):
    done = compose("config", secrets={k: v for k, v in SECRETS.items() if k != name})
    assert done.returncode
    assert name in done.stderr


def test_the_manuals_commands_give_compose_its_secrets(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    docker = f'docker() {{ shift; {program("docker-compose")} "$1" "$2" config; }}\n'
    script = docker + block("docs/deployment.md", "sh")
    config = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    assert len(set(re.findall(r"\b[0-9a-f]{48}\b", config))) == len(SECRETS)


def test_the_manifests_fit_the_kubernetes_schemas():
    for item in KUBERNETES:
        kubernetes_validate.validate(item, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(KUBERNETES[0] | {"spec": {"mode": 1}}, "1.33", strict=True)


def test_the_manifests_run_a_plan_and_their_autoscalers_see_the_backlog(tmp_path):
    with Cluster(tmp_path, manifested()).running() as cluster:
        for name in ROLES - {"executor"}:
            cluster.start(name)
        cluster.await_health()
        client, api = cluster.client(), cluster.url("api", 8765)
        script = f"{wait_for_file('go')}; env; seq 1000"
        tasks = [{"id": f"t{n}", "run": script, "verify": "true"} for n in range(3)]
        run = client.start({"tasks": tasks}, workspace=WORKSPACE)

        def scaled_on():
            found = samples(api)
            return {
                (item["metadata"]["name"], metric["name"]): value
                for item in KUBERNETES
                if item["kind"] == "HorizontalPodAutoscaler"
                for metric in [one["external"]["metric"] for one in item["spec"]["metrics"]]
                for labels in [metric["selector"]["matchLabels"]]
                if (value := found[metric["name"], labels["pool"], labels["role"]])
            }

        until(lambda: scaled_on() == {("executor", "agenttrace_backlog_tasks"): 3})
        cluster.start("executor")
        until(lambda: scaled_on() == {("executor", "agenttrace_busy_slots"): 3})
        (cluster.volume("workspaces") / "default/w/go").touch()
        assert finish(run).state == "succeeded"
        printed = b"".join(run.logs("t0")).decode()
        assert "AGENTTRACE_TASK=t0" in printed
        assert [name for name, secret in SECRETS.items() if secret in printed] == []
        fleet = client.fleet()
        assert (fleet.warnings, fleet.unshared, client.audit().violations) == ([], [], [])


def test_workers_come_and_go_and_a_host_is_cut_off_in_the_middle_of_its_tasks(tmp_path):
    def at_work(then):
        """The lock is held for as long as any process of the attempt lives."""
        lock = 'exec 9> "$AGENTTRACE_TASK.lock"; flock -n 9 || echo "$AGENTTRACE_TASK" >> overlaps'
        return f'{lock}; hostname >> "$AGENTTRACE_TASK.hosts"; {then}'

    tasks = [
        {"id": "stopped", "run": at_work(f'[ "$(hostname)" = b ] || sleep 600; {LEDGER}')},
        {"id": "late", "run": at_work(f"{wait_for_file('cut')}; {LEDGER}")},
        {"id": "drained", "needs": "late", "run": at_work(f"{wait_for_file('go')}; {LEDGER}")},
        *({"id": f"t{n}", "needs": "drained", "run": LEDGER} for n in range(10)),
    ]
    defaults = {"effect": "external", "reconcile": PROBE, "lease": 6, "verify": "true"}
    with Cluster(tmp_path, composed()).running() as cluster:
        for name in ROLES - {"executor"}:
            cluster.start(name)
        cluster.start("executor", host="a")
        cluster.await_health()
        client, folder = cluster.client(), cluster.volume("workspaces") / "default/w"
        before = samples(cluster.url("api", 8765))
        run = client.start({"defaults": defaults, "tasks": tasks}, workspace=WORKSPACE)
        until(lambda: lines(folder / "stopped.hosts") and lines(folder / "late.hosts"))

        added = cluster.start("executor", host="b")
        until(lambda: "b" in {member.host for member in client.fleet().members})
        cluster.set_link("a", "down")
        (folder / "cut").touch()
        until(lambda: lines(folder / "drained.hosts") and states(run)["stopped"] == "verified")
        assert lines(folder / "stopped.hosts") == ["a", "b"]
        assert outcomes(run, "stopped") == ["interrupted", "succeeded"]

        cluster.set_link("a", "up")
        until(lambda: run.task("late").attempts[0].late_outcome == "succeeded")
        assert outcomes(run, "late") == ["interrupted"], "its late result changed nothing"

        cluster.signal(added)
        until(lambda: "b" not in {member.host for member in client.fleet().members})
        (folder / "go").touch()
        assert added.wait(60) == 0
        assert finish(run).state == "succeeded"
        assert outcomes(run, "drained") == ["succeeded"]
        assert sorted(lines(folder / "ledger")) == sorted(task["id"] for task in tasks)
        assert lines(folder / "overlaps") == []
        assert client.audit().violations == []

        expired = ("agenttrace_expired_leases_total",)
        until(lambda: samples(cluster.url("api", 8765))[expired] == before[expired] + 2)
        flower = f"{cluster.url('flower', 5555)}/api/tasks"
        assert fetch(flower)[0] == 401
        assert fetch(flower, f"agenttrace:{SECRETS['FLOWER_PASSWORD']}")[0] == 200
