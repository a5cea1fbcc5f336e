"""Metrics, probes, logs and `status`."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import termios
import urllib.error
import urllib.request

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from rigs import BIN, NOBODY, ROOT, as_user, fake_yarn, run, wait_until
from rigs.aux_services import free_port, program, prometheus
from rigs.containers import running
from rigs.fleet import frozen
from rigs.operating import silent_yarn


def families(daemon):
    return list(text_string_to_metric_families(daemon.api("GET", "/v1/metrics").body.decode()))


def metric(daemon, name, **labels):
    samples = [sample for family in families(daemon) for sample in family.samples]
    matching = [
        it.value for it in samples if it.name == f"yarn_sysfs_{name}" and labels.items() <= it.labels.items()
    ]
    assert len(matching) <= 1
    return matching[0] if matching else None


def test_publishes_are_counted_and_timed(daemon):
    for body in (b"{}", b'{"a": 1}', b'{"a": 1}', b"{", b"[]", b""):
        daemon.api("PUT", "/v1/apps/shop/service", body)
    counts = [
        metric(daemon, "publishes_total", result=it) for it in ("changed", "unchanged", "refused", "failed")
    ]
    assert counts == [2, 1, 3, 0]
    assert metric(daemon, "publish_duration_seconds_count") == 2
    assert metric(daemon, "publish_duration_seconds_sum") > 0
    assert (metric(daemon, "applications"), metric(daemon, "document_bytes")) == (1, 8)


def test_restarts_and_staleness_are_measured(make_daemon, scratch):
    daemon = make_daemon(args=["--hadoop-conf", silent_yarn(scratch)])
    daemon.kill("server"), daemon.kill("server"), daemon.kill("agent")
    assert [metric(daemon, "process_restarts_total", process=it) for it in ("server", "agent")] == [2, 1]
    wait_until(lambda: metric(daemon, "source_stale_seconds", source="node_manager") >= 1)
    assert metric(daemon, "source_up", source="node_manager") == 0
    assert metric(daemon, "problems") >= 1
    assert re.search(r"^PROBLEM +node_manager: .*127.0.0.1:1", daemon.cli("status").stdout, re.M)


def test_a_containers_usage_is_there_while_it_runs(daemon):
    with running(daemon, "web-0", "--app", "shop", "--memory", "64M", "--pids", "9"):
        labels = {"container": "web-0", "app": "shop"}
        assert metric(daemon, "container_pids", **labels) == 1
        assert metric(daemon, "container_cpu_seconds_total", **labels) > 0
        limit = metric(daemon, "container_memory_limit_bytes", **labels)
        assert 0 < metric(daemon, "container_memory_bytes", **labels) < limit == 64 << 20
        assert re.search(r"^web-0 +shop +run .* / 64 MiB +0 +1 / 9 ", daemon.cli("status").stdout, re.M)
    assert (metric(daemon, "containers"), metric(daemon, "container_pids")) == (0, None)


def test_the_built_in_service_serves_metrics_and_probes(node):
    port = free_port()

    def get(path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}{path}"
            ) as it:
                return it.status, it.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.status, json.load(refusal)["code"]

    node.write(prometheus("metrics", "1", port))
    node.wait("metrics")
    reloads = metric(node.daemon, "manifest_reloads_total")
    node.write(prometheus("metrics", "1", port), program("broken", "\x1b[2J\nx", "exit 1"))
    wait_until(lambda: metric(node.daemon, "service_restarts_total", service="broken") is not None)
    assert metric(node.daemon, "manifest_reloads_total") == reloads + 1
    assert 'yarn_sysfs_service_up{service="metrics"} 1' in get("/metrics")[1]
    assert metric(node.daemon, "service_up", service="broken") == 0
    assert "\x1b" not in node.daemon.cli("status").stdout

    assert [get(path)[0] for path in ("/health", "/ready")] == [200, 200]
    node.daemon.cli("drain")
    assert (get("/health")[0], get("/ready"), metric(node.daemon, "draining")) == (200, (503, "draining"), 1)


def test_every_metric_is_documented_and_only_for_admins(daemon, public_bin):
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference.md").read_text()))
    names = {
        it.name.removeprefix("yarn_sysfs_") + "_total" * (it.type == "counter") for it in families(daemon)
    }
    assert len(names) > 20 and names <= documented
    curl = ["curl", "-s", "--unix-socket", daemon.dir / "api.sock", "http://localhost/v1/metrics"]
    assert json.loads(run(*as_user(NOBODY, *curl)).stdout)["code"] == "forbidden"


def test_status_is_a_table_in_which_text_stays_text(daemon):
    daemon.cli("publish", "shop", ROOT / "examples/service.json")
    daemon.cli("address", "set", "shop", "am", "master.example:80")
    daemon.api("PUT", "/ws/v1/node/yarn/sysfs/%1B%5B2J%0Aforged/odd", {})
    lines = daemon.cli("status").stdout.splitlines()
    size = (ROOT / "examples/service.json").stat().st_size
    assert lines[0].endswith(": running") and "applications: 2, containers: 0" in lines[3]
    assert lines[5:] == [
        "APPLICATION  USER         DOCUMENT  CONTAINERS  ADDRESSES  MASTER",
        "odd           [2J forged  2 B       0           0          -",
        f"shop         root         {size} B     0           1          master.example:80",
    ]


def test_status_gives_up_on_a_daemon_that_hangs(daemon):
    with frozen(daemon):
        done = daemon.cli("status", check=False, timeout=40)
    assert done.returncode == 1 and "api.sock" in done.stderr


@pytest.mark.parametrize("output", ["terminal", "file", "json"])
def test_status_watch_follows_changes_and_a_restart(daemon, scratch, output):
    if output == "terminal":
        reading, writing = os.openpty()
        termios.tcsetwinsize(writing, (10, 200))
    else:
        reading, writing = os.pipe()
    os.set_blocking(reading, False)
    seen = bytearray()

    def shows(text):
        def arrived():
            seen.extend(open(reading, "rb", closefd=False).read() or b"")
            return text.encode() in seen

        wait_until(arrived)

    flags = ["--json"] if output == "json" else []
    with subprocess.Popen(daemon.command("status", "--watch", *flags), stdout=writing) as watcher:
        try:
            shows("running")
            daemon.stop()
            shows("no daemon is listening")
            daemon.start()
            for number in range(9):
                daemon.publish(f"shop-{number}", {})
            shows("7 more lines" if output == "terminal" else "shop-8")
        finally:
            watcher.terminate()
            os.close(writing), os.close(reading)
    assert (b"\x1b[H" in seen) == (output == "terminal")
    if output == "json":
        assert json.loads(seen.splitlines()[0])["node"]["state"] == "running"


def test_status_watch_json_prints_changes_that_no_table_shows_and_no_ticks(make_daemon, scratch):
    with contextlib.closing(fake_yarn.NodeManager("127.0.0.1")) as node_manager:
        conf = silent_yarn(scratch, {"yarn.nodemanager.webapp.address": node_manager.address})
        daemon, output = make_daemon(args=["--hadoop-conf", conf]), scratch / "watched"
        daemon.publish("shop", {})
        daemon.cli("address", "set", "shop", "web", "first.example:80")
        wait_until(lambda: daemon.status()["yarn"]["sources"][0]["ok"])
        command = daemon.command("status", "--watch", "--json")
        with output.open("w") as file, subprocess.Popen(command, stdout=file) as watcher:
            try:
                wait_until(lambda: "first.example" in output.read_text())
                asked = len(node_manager.paths)
                wait_until(lambda: len(node_manager.paths) >= asked + 3)
                daemon.cli("address", "set", "shop", "web", "second.example:80")
                wait_until(lambda: "second.example" in output.read_text())
            finally:
                watcher.terminate()
    lines = re.sub(r'"(requests|stale_seconds)":\w+', "", output.read_text()).splitlines()
    assert all(before != after for before, after in itertools.pairwise(lines))


def test_status_shows_the_keys_in_force(make_daemon, scratch):
    keys = scratch / "keys"
    run(BIN, "token", "create", keys)
    daemon = make_daemon(f'[cluster]\ntoken_file = "{keys}"', ["--listen", f"127.0.0.1:{free_port()}"])
    run(BIN, "token", "rotate", keys)
    old, new = daemon.status()["cluster"]["key_ids"]
    assert re.search(rf"^Listens .*; keys: {old}, {new}$", daemon.cli("status").stdout, re.M)


def test_logs_are_structured_and_hold_no_document_or_token(make_node, scratch):
    secret, port, keys = "hunter2", free_port(), scratch / "keys"
    run(BIN, "token", "create", keys)
    config = f'[log]\nlevel = "debug"\nformat = "json"\n[cluster]\ntoken_file = "{keys}"'
    node = make_node(config, ["--listen", f"127.0.0.1:{port}"])
    daemon = node.daemon
    token = daemon.cli("token", "print", keys).stdout.strip()

    member = {"hostname": f"{secret}/..", "ip": secret}
    document = json.dumps(
        {"env": {"PASSWORD": secret}, "components": [{"name": f"{secret} x", "containers": [member]}]}
    )
    for body in (document, document[:-1], f'"{secret}"'):
        for path in ("/v1/apps/shop/service", "/ws/v1/node/yarn/sysfs/root/shop"):
            daemon.api("PUT", path, body.encode())
            for bearer in (token, token[:-3]):
                curl = [
                    "curl",
                    "-sS",
                    "--noproxy",
                    "*",
                    "-H",
                    f"Authorization: Bearer {bearer}",
                    "-XPUT",
                    "-d",
                    body,
                ]
                run(*curl, "--insecure", f"https://127.0.0.1:{port}{path}?delegation={secret}")
    node.write(program("good", command=f": {secret}", configuration={"env": {"PASSWORD": secret}}))
    node.wait("good")
    daemon.cli("run", "--app", "shop", "--", "true", secret, env=os.environ | {"PASSWORD": secret})
    daemon.kill("agent")

    events = [json.loads(line) for line in daemon.log().splitlines()]
    assert {"DEBUG", "INFO", "WARN"} <= {event["level"] for event in events}
    assert any(event.get("place") == "components[0].name" for event in events)
    assert not [
        it for it in (secret, token[-20:-3], max(keys.read_text().split('"'), key=len)) if it in daemon.log()
    ]
