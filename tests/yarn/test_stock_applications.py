"""Hadoop's own applications, unchanged, on the real cluster."""

import json
import sys

import rigs
from rigs.script_jobs import memory_enforced, shell, workers


def test_a_sleeper_sees_its_service_flex_from_two_to_three(cluster):
    service = json.loads((rigs.ROOT / "examples" / "sleeper.json").read_text())
    (sleeper,) = service["components"]
    watcher = rigs.ROOT / "tests" / "rigs" / "watch_members.py"
    sleeper["launch_command"] = (
        f"{sys.executable} -I {watcher} ><LOG_DIR>/seen 2>&1 & {sleeper['launch_command']}"
    )
    cluster.services("", "POST", service)
    name = f"/{service['name']}"
    cluster.until(lambda: cluster.services(name).get("state") == "STABLE")
    stable = cluster.services(name)
    first_two = [container["id"] for container in stable["components"][0]["containers"]]
    assert len(first_two) == 2
    cluster.until(lambda: all("watching" in cluster.output(c, "seen") for c in first_two))
    assert not any("sleeper-2" in cluster.output(c, "seen") for c in first_two)

    cluster.services(f"{name}/components/sleeper", "PUT", {"number_of_containers": 3})

    wanted = {f"{file} sleeper-0 sleeper-1 sleeper-2" for file in ("service.json", "hosts")}
    cluster.until(lambda: all(wanted <= set(cluster.output(c, "seen").split("\n")) for c in first_two))
    # The daemons also ask the RM, so the files alone do not show that the AM's push works.
    master = cluster.attempts(stable["id"])[0]["containerId"]
    cluster.until(lambda: "YARN sysfs synchronized" in cluster.output(master, "serviceam-err.txt"))
    assert "Error synchronize YARN sysfs" not in cluster.output(master, "serviceam-err.txt")


def test_a_distributed_shell_container_reads_its_view(cluster, tmp_path):
    script = """set -e; cd /hadoop/yarn/sysfs
        if touch planted; then exit 1; fi
        echo "[$(cat node.json), $(cat containers/$CONTAINER_ID/limits.json)]"
    """
    flags = ["-shell_env", "YARN_CONTAINER_RUNTIME_YARN_SYSFS=true", "-container_memory", "192"]
    done, app = shell(cluster, tmp_path, script, *flags, "-num_containers", "2")
    assert done.returncode == 0, done.stdout
    outputs = [json.loads(cluster.output(worker)) for worker in workers(cluster, app)]
    assert len(outputs) == 2
    for node, limits in outputs:
        assert node["state"] == "running"
        assert (limits["vcores"], limits["not_enforced"]) == (1, ["memory"])


def test_a_distributed_shell_container_over_its_memory_is_killed_and_told_why(cluster, tmp_path):
    script = "head -c 512M /dev/zero | tail >/dev/null; sleep 30; echo survived"
    # With a view, it is under its limit from its first instruction, however busy the daemon is.
    view = ["-shell_env", "YARN_CONTAINER_RUNTIME_YARN_SYSFS=true"]
    with memory_enforced(cluster):
        done, app = shell(cluster, tmp_path, script, *view, "-container_memory", "64")
    assert done.returncode != 0
    (worker,) = workers(cluster, app)
    assert "survived" not in cluster.output(worker)
    log = cluster.output(cluster.attempts(app)[0]["containerId"], "AppMaster.stderr")
    report = log.partition(f"containerID={worker}, state=COMPLETE, ")[2]
    assert report.startswith("exitStatus=-104"), log
    assert "was killed: out of memory (limit 64 MiB)" in report


def test_a_service_that_pushes_nothing_gets_its_document_from_the_services_api(cluster):
    spec = json.loads((rigs.ROOT / "examples" / "sleeper.json").read_text()) | {"name": "pulled"}
    (sleeper,) = spec["components"]
    # Without the sysfs variable, the service's master sends its document to no node.
    del sleeper["configuration"]
    # Two containers of this size and the master do not fit on one node.
    sleeper["resource"]["memory"] = "4096"
    cluster.services("", "POST", spec)
    app = cluster.until(lambda: cluster.services("/pulled").get("id"))

    def members(node):
        return len((rigs.content_of(cluster.view(node, app) / "components/sleeper") or "").splitlines())

    cluster.until(lambda: all(members(node) == 2 for node in cluster.nodes))
    cluster.services("/pulled/components/sleeper", "PUT", {"number_of_containers": 1})
    cluster.until(lambda: all(members(node) == 1 for node in cluster.nodes))
    for node in cluster.nodes:
        assert json.loads((cluster.view(node, app) / "service.json").read_text())["id"] == app
