"""`cluster status`, `cluster doctor` and `cluster aux list`, and the token that they need."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request

import pytest

from rigs import BIN, NOBODY, as_user, certificates, released_binary, run, wait_until
from rigs.aux_services import program
from rigs.fleet import PORT, frozen, groups


def hosts(*nodes):
    return [node.host for node in nodes]


def test_status_shows_versions_drains_and_problems_by_cause(fleet):
    fleet.write(program("files"))
    a, b, c = fleet.add(version="3.10.0"), fleet.add(version="3.4.2"), fleet.add()
    fleet.rm.register("127.0.1.99", state="DECOMMISSIONED")
    # The same host's NodeManager, before it came back on another port.
    fleet.rm.nodes["old"] = {"id": f"{a.host}:1", "nodeHostName": a.host, "state": "LOST"}
    a.daemon.publish("shop", {"secret": "s3cr3t"})
    b.daemon.cli("drain", "--no-wait")
    a.manager.fault = c.manager.fault = (500, b"")
    b.listed |= {"state": "UNHEALTHY", "healthReport": "1/1 local-dirs are bad\x1b[2J\u202e"}

    def is_settled():
        report = fleet.report("status", code=1)
        problems = [it["hosts"] for it in report["problems"] if "answered 500" in it["value"]]
        return problems == [hosts(a, c)] and groups(report["services"]["files"]) == {
            "1 running": hosts(a, b, c)
        }

    wait_until(is_settled)
    report = fleet.report("status", code=1)
    assert report["hadoop_version"] == "3.4.2"
    assert [node["host"] for node in report["nodes"]] == hosts(a, b, c)
    assert [node["daemon"]["application_count"] for node in report["nodes"]] == [1, 0, 0]
    assert (report["draining"], report["silent"]) == (hosts(b), [])
    assert [node["daemon"]["container_count"] for node in report["nodes"]] == [0, 0, 0]
    assert "containers: 0, services: 1" in a.daemon.cli("status").stdout
    text = fleet.cli("status", check=False).stdout
    assert f"http://{a.manager.address}/" in text and f"(as on {a.host})" in text and "{host}" not in text
    assert not {"\x1b", "\u202e"} & set(text)
    assert f"PROBLEM  {b.host}: the ResourceManager lists it as UNHEALTHY: 1/1 local-dirs" in text
    assert re.search(r"^files +1 +running +all 3 nodes$", text, re.M)


def test_status_fails_while_a_node_manager_is_down(fleet):
    node, _ = fleet.add(), fleet.add()
    for state, code in [
        ("LOST", 1),
        ("SHUTDOWN", 1),
        ("UNHEALTHY", 1),
        ("DECOMMISSIONING", 0),
        ("RUNNING", 0),
    ]:
        node.listed["state"] = state
        fleet.report("status", code=code)
    # The ResourceManager has not noticed yet.
    for fault, code in [("drop", 1), (None, 0)]:
        node.manager.fault = fault
        wait_until(lambda code=code: node.daemon.status()["yarn"]["sources"][0]["ok"] == (code == 0))
        fleet.report("status", code=code)


def test_the_oldest_release_is_the_clusters(fleet):
    issued = certificates.issue(fleet.scratch, "127.0.1.1")
    tls = f'tls = {{cert_file = "{issued.cert}", key_file = "{issued.key}"}}'
    old, _ = fleet.add(released_binary(), tls), fleet.add()
    text = fleet.cli("status", "--ca-file", issued.ca).stdout
    assert f"Daemon   0.2.0, the cluster's, on {old.host}\n" in text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("away", ""),
        pytest.param("keys", "key", marks=pytest.mark.long),
        pytest.param("release", "release", marks=pytest.mark.long),
    ],
)
def test_stale_views_are_reported_with_the_node_that_they_wait_for(fleet, public_bin, fault, cause):
    other_keys = fleet.scratch / "other"
    run(BIN, "token", "create", other_keys)
    leader = fleet.add(released_binary() if fault == "release" else BIN, keys=fault == "keys" and other_keys)
    follower = fleet.add()
    app, _ = fleet.run(1, leader), fleet.run(2, leader)
    if fault == "away":
        leader.daemon.stop()

    def counts():
        page = follower.daemon.api("GET", "/v1/metrics").body.decode()
        return dict(re.findall(r'^yarn_sysfs_stale_views{waiting_for="(.*)"} (\d+)', page, re.M))

    wait_until(lambda: counts() == {"": "0", leader.host: "2"}, 60)
    problem = f"the views of {app} and 1 more are stale: (?=.*{leader.host}).*{cause}"
    assert re.search(f"^PROBLEM +{problem}", follower.daemon.cli("status").stdout, re.M)
    done = fleet.cli("status", "--only", follower.host, check=False)
    assert done.returncode == 1 and re.search(f"^PROBLEM +{follower.host}: {problem}", done.stdout, re.M)
    assert app not in run(*as_user(NOBODY, public_bin, "--dir", follower.daemon.dir, "status")).stdout

    if fault == "away":
        leader.daemon.start()
        wait_until(lambda: counts() == {"": "0"}, 60)
        wait_until(lambda: fleet.cli("status", check=False).returncode == 0)


def test_an_endless_file_is_refused(fleet):
    fleet.add()
    endless = fleet.scratch / "roll.json"
    endless.symlink_to("/dev/zero")
    for command, cause in [
        (fleet.command("aux list", "--manifest", endless), "it is larger than"),
        (fleet.command("roll", "--", "true"), "it is not a regular file"),
        (fleet.command("status", token_file=endless), ""),
        ([BIN, "aux", "check", endless], "it is larger than"),
    ]:
        done = run("prlimit", f"--data={1 << 30}", *command, check=False)
        assert done.returncode == 1 and f"{endless}: {cause}" in done.stderr
    assert list(fleet.scratch.glob("roll*")) == [endless]


@pytest.mark.parametrize("words", ["status", "doctor", "aux list"])
def test_a_node_that_hangs_or_refuses_is_named_and_holds_up_no_other(fleet, words):
    good, hung, stranger, old = fleet.add(), fleet.add(), fleet.add(), fleet.add(released_binary())
    fleet.rm.register("127.0.1.98"), fleet.rm.register("a b;c")
    run(BIN, "token", "create", fleet.scratch / "other")
    stranger.daemon.config_file.write_text(f'[cluster]\ntoken_file = "{fleet.scratch}/other"\n')
    stranger.daemon.cli("upgrade")
    with frozen(hung.daemon):
        report = fleet.report(words, "--timeout", "4s", code=1)
        text = fleet.cli(words, "--timeout", "1s", check=False).stdout
    errors = {node["host"]: node["error"] for node in report["nodes"]}
    assert errors.pop(good.host) is None and "release" in errors[old.host]
    assert errors.keys() == {host for group in report["silent"] for host in group["hosts"]}
    assert "deadline" in errors[hung.host] and "key" in errors[stranger.host]
    assert "refused" in errors["127.0.1.98"] and "not a host name" in errors["a b;c"]
    assert all(re.search(f"^SILENT .*{host}", text, re.M) for host in errors)


def test_a_resource_manager_that_fails_is_no_empty_cluster(fleet):
    for fault, cause in [((500, b""), "answered 500"), ((200, {}), "nonsense"), (None, "lists no node")]:
        fleet.rm.fault = fault
        done = fleet.cli("status", check=False)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
    fleet.add()
    assert 'lists no node "typo"' in fleet.cli("status", "--skip", "typo", check=False).stderr


def test_a_lost_tree_fails_the_report_and_equal_findings_are_one(fleet):
    a, b, c = (fleet.add() for _ in range(3))
    run("umount", "--lazy", a.daemon.dir / "fs", c.daemon.dir / "fs")
    lost = [it["hosts"] for it in fleet.report("status", code=1)["problems"] if "unmounted" in it["value"]]
    assert sorted(lost) == [hosts(a), hosts(c)]
    assert fleet.cli("status", "--only", b.host).returncode == 0
    a.manager.fault = b.manager.fault = (500, b"")
    failed = [it for it in fleet.report("doctor", code=1)["checks"] if it["verdict"] == "failed"]
    assert [it["hosts"] for it in failed if it["name"] == "yarn" and it["fix"]] == [hosts(a, b)]
    assert re.search(r"^ok +fuse +all 3 nodes$", fleet.cli("doctor", check=False).stdout, re.M)


def test_on_a_node_it_needs_no_flags_even_with_tls(fleet):
    issued = certificates.issue(fleet.scratch, "127.0.1.1")
    tls = f'tls = {{cert_file = "{issued.cert}", key_file = "{issued.key}", ca_file = "{issued.ca}"}}'
    node = fleet.add(cluster_config=tls)
    assert node.daemon.cli("cluster", "status").stdout.startswith("Nodes    1 of 1 answered")
    assert fleet.report("status", "--ca-file", issued.ca)["silent"] == []
    assert "certificate" in fleet.report("status", "--tls", code=1)["silent"][0]["value"]


def status_of(node, token, method, path):
    request = urllib.request.Request(f"http://{node.host}:{PORT}{path}", b"{}" if method != "GET" else None)
    request.method = method
    request.add_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, b""


def test_a_read_only_token_changes_nothing_and_reads_no_document(fleet):
    node, token = fleet.add(), fleet.token("--read-only")
    node.daemon.publish("shop", {"secret": "s3cr3t"})
    opened = set()
    for path, methods in json.loads(run(BIN, "openapi").stdout)["paths"].items():
        for method in methods:
            status, body = status_of(node, token, method.upper(), re.sub(r"\{\w+\}", "shop", path))
            assert status == 403 or (method, status) == ("get", 200), path
            assert b"s3cr3t" not in body
            opened |= {path} if status == 200 else set()
    assert {"/v1/status", "/v1/checks", "/v1/metrics"} <= opened and not any("{" in path for path in opened)

    command = [BIN, "--dir", fleet.scratch, "cluster", "status", "--json"]
    env = os.environ | {"YARN_SYSFS_TOKEN": token, "HADOOP_CONF_DIR": str(fleet.conf)}
    assert json.loads(run(*command, env=env).stdout)["silent"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_token_works_and_a_bad_one_is_not_shown(fleet, encoding):
    fleet.add()
    saved = fleet.scratch / "saved"
    saved.write_text(f" {fleet.token('--read-only')} \r\n", encoding)
    assert fleet.report("status", token_file=saved)["silent"] == []
    saved.write_text("password s3cr3t", encoding)
    said = fleet.cli("status", token_file=saved, check=False).stderr
    assert f"{saved}: it is not one token" in said and "s3cr3t" not in said


def test_aux_list_waits_for_an_edit_and_names_a_canary_that_fails(fleet):
    canary, other = fleet.add(), fleet.add()
    wait = ["--manifest", fleet.manifest, "--wait", "60s"]
    files = program("files", command="sleep 1")
    fleet.write(files)
    assert groups(fleet.report("aux list", *wait)["services"]["files"]) == {"1 running": hosts(canary, other)}

    fleet.write(files | {"staged": {"version": "2", "hosts": hosts(canary), "launch_command": "exit 3"}})
    report = fleet.report("aux list", *wait, code=1)
    assert [it["hosts"] for it in report["failed"]] == [hosts(canary)] and report["applied"] == hosts(other)

    # The previous edit's failure must not be blamed on this edit.
    fleet.write(files | {"staged": {"version": "3", "hosts": hosts(canary)}})
    report = fleet.report("aux list", *wait)
    assert groups(report["services"]["files"]) == {"3 running": hosts(canary), "1 running": hosts(other)}

    copy = fleet.scratch / "copy.json"
    copy.write_text(json.dumps(json.loads(fleet.manifest.read_text()), indent=4), "utf-16")
    assert fleet.report("aux list", "--manifest", copy)["applied"] == hosts(canary, other)
    copy.write_text(json.dumps({"services": [program("files", "4")]}))
    report = fleet.report("aux list", "--manifest", copy, "--wait", "0.1", code=1)
    assert groups(report["waiting"]) == {"it has not read this manifest": hosts(canary, other)}
    assert "--manifest" in fleet.cli("aux list", "--wait", "1", check=False).stderr

    fleet.write(program("files", "5", spread="87600h"))
    report = fleet.report("aux list", "--manifest", fleet.manifest, "--wait", "2s", code=1)
    assert groups(report["waiting"]) == {"files does not run version 5 yet": hosts(canary, other)}


def test_a_canary_that_is_no_node_is_no_success(fleet):
    canary, other = fleet.add(), fleet.add()
    wait = ["--manifest", fleet.manifest, "--wait", "60s"]
    fleet.write(program("files", staged={"version": "2", "hosts": [canary.host, "nod7"]}))
    assert fleet.report("aux list", *wait, code=1)["unmatched"] == ['files: staged.hosts "nod7"']
    assert '"nod7" chooses no node' in fleet.cli("aux list", check=False).stdout
    assert '"nod7" chooses none of the nodes asked' in fleet.cli("aux list", "--skip", other.host).stdout
    fleet.write(program("files", partitions=["gpu"], staged={"version": "2", "hosts": [canary.host]}))
    assert fleet.report("aux list", *wait, code=1)["unmatched"] == [f'files: staged.hosts "{canary.host}"']
    fleet.write(program("files", staged={"version": "2", "percent": 0.001}))
    assert fleet.report("aux list", *wait, code=1)["unmatched"] == ["files: staged.percent 0.001"]
    for nobody in [{"hosts": []}, {"percent": 0}, {"hosts": [""], "percent": "0%"}]:
        fleet.write(program("files", staged={"version": "2"} | nobody))
        assert (
            "staged: give hosts or percent" in fleet.report("aux list", *wait, code=1)["failed"][0]["value"]
        )
        assert run(BIN, "aux", "check", fleet.manifest, check=False).returncode == 1
    fleet.write(program("files", staged={"version": "2", "hosts": [os.uname().nodename]}))
    assert groups(fleet.report("aux list", *wait)["services"]["files"]) == {"2 running": hosts(canary, other)}


def test_an_edit_that_changes_nothing_or_does_not_last_is_no_success(fleet):
    node = fleet.add()
    wait = ["--manifest", fleet.manifest, "--wait", "60s"]
    fleet.write(program("files", stagd={"version": "2"}))
    assert '"stagd" is not a known field' in fleet.report("aux list", *wait)["warnings"][0]["value"]

    fleet.write(program("files", command="true"))
    (failure,) = fleet.report("aux list", *wait, "--settle", "30s", code=1)["failed"]
    assert "launch_command changed, but the version did not" in failure["value"]

    cure = fleet.scratch / "cure"
    cure.touch()
    dies = f'test -e {cure}; : > "$AUX_SERVICE_READY_FILE"; sleep 3; exit 1'
    fleet.write(program("files", "2", dies))
    assert fleet.report("aux list", *wait, "--settle", "30s", code=1)["failed"][0]["hosts"] == hosts(node)

    # A repair that is slow to start does not get the blame for the version before.
    cure.unlink()
    wait_until(
        lambda: "did not start" in node.daemon.status()["aux_services"]["services"][0].get("error", "")
    )
    fleet.write(program("files", "3", "sleep 3"))
    assert fleet.report("aux list", *wait)["applied"] == hosts(node)


def test_a_canary_that_starts_but_cannot_serve_fails_and_goes_back(fleet):
    canary, other = fleet.add(), fleet.add()
    wait = ["--manifest", fleet.manifest, "--wait", "60s"]
    check = {"type": "COMMAND", "properties": {"command": "test -e serving", "interval": "100ms"}}
    files = program("files", command="touch serving", liveness_check=check)
    fleet.write(files)
    fleet.report("aux list", *wait)
    mute = program("files")["launch_command"]
    fleet.write(files | {"staged": {"version": "2", "hosts": hosts(canary), "launch_command": mute}})
    (failure,) = fleet.report("aux list", *wait, code=1)["failed"]
    assert failure["hosts"] == hosts(canary) and "liveness_check: it exited with code 1" in failure["value"]
    versions = {"1 running": hosts(canary, other)}
    wait_until(lambda: groups(fleet.report("aux list", code=1)["services"]["files"]) == versions)


def test_a_closed_pipe_does_not_hide_a_failure(fleet):
    fleet.rm.register("127.0.1.98")
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(fleet.command("status"), stdout=writer).returncode == 1
    os.close(writer)
