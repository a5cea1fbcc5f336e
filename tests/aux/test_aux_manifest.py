"""Where the manifest comes from, and what a bad one may not do."""

import json
import os
import shutil
import socket
import time
import urllib.request

import pytest

from rigs import is_alive
from rigs.aux_services import free_port, program, prometheus
from rigs.operating import silent_yarn

ROUTE = "/ws/v1/node/auxiliaryservices"


def text_of(version):
    return json.dumps({"services": [program("a", version)]}, indent=1)


def test_every_way_of_saving_is_noticed_without_polling(node):
    node.wait_for_manifest_error(str(node.manifest), "missing")
    etc = node.manifest.parent

    node.manifest.write_text(text_of("created"))
    node.wait("a", version="created")
    node.manifest.write_text(text_of("in place"))
    node.wait("a", version="in place")
    node.write(program("a", "renamed"))
    node.wait("a", version="renamed")

    # As Kubernetes updates a ConfigMap: the file's own link never changes again.
    for version in ("link 1", "link 2"):
        (etc / version).mkdir()
        (etc / version / "aux.json").write_text(text_of(version))
        (etc / "next").symlink_to(version)
        (etc / "next").rename(etc / "data")
        if not node.manifest.is_symlink():
            (etc / "next").symlink_to("data/aux.json")
            (etc / "next").rename(node.manifest)
        node.wait("a", version=version)

    shutil.rmtree(etc)
    node.wait_for_manifest_error("missing")
    etc.mkdir()
    node.manifest.write_bytes(text_of("Notepad").replace("\n", "\r\n").encode("utf-16"))
    node.wait("a", version="Notepad")
    assert node.status()["manifest"]["error"] is None


def test_polling_finds_a_change_that_raises_no_event(make_node):
    node = make_node(poll="100ms")
    node.write(program("a", "1"))
    node.wait("a", version="1")
    other_name = node.root / "hard-link"
    os.link(node.manifest, other_name)
    other_name.write_text(text_of("2"))
    node.wait("a", version="2")


def test_a_bad_manifest_changes_nothing_and_says_why(node):
    node.write(program("a"))
    before = node.wait("a")
    other = text_of("2")
    contents = {
        "": "it is empty",
        other[:60]: "not valid JSON: EOF while parsing a string at line 6",
        "{}": 'no "services" list',
        '{"services": {"service": [{"name": "a"}]}}': "status reply",
        " " * 2**20 + other: "max_manifest_size",
        json.dumps({"services": [program(f"s{n}") for n in range(257)]}): "max_services",
    }
    for content, cause in contents.items():
        node.manifest.write_text(content)
        node.wait_for_manifest_error(str(node.manifest), cause)
    node.manifest.unlink()
    node.wait_for_manifest_error("missing")

    node.write(program("a"))
    node.until(lambda: node.status()["manifest"]["error"] is None)
    assert node.status()["services"] == [before] and is_alive(before["pid"])

    node.write()
    node.wait_gone("a")
    assert not is_alive(before["pid"])


def test_an_untrusted_manifest_is_refused_by_path(make_node):
    node = make_node(poll="100ms")
    node.write(program("a"))
    before = node.wait("a")
    etc = node.manifest.parent

    etc.chmod(0o775)
    node.write(program("a", "2"))
    node.wait_for_manifest_error(f"others can write {etc} ")
    node.manifest.chmod(0o646)
    etc.chmod(0o1777)
    node.wait_for_manifest_error(f"others can write {node.manifest} ")
    shutil.chown(node.manifest, "nobody")
    node.manifest.chmod(0o644)
    node.wait_for_manifest_error(f"{node.manifest} belongs to nobody")
    assert node.service("a") == before

    # The directory is still open to all, but sticky.
    shutil.chown(node.manifest, "root")
    node.wait("a", version="2")


def test_a_bad_entry_affects_no_other(node):
    node.write(program("a"), program("b"), program("c_d"))
    before = [node.wait(name) for name in ("a", "b", "c_d")]
    node.write(
        {"name": "a", "version": "2"}, program("b", "2"), program("b", "3"), program("c.d"), program("e")
    )
    node.wait("e")
    node.wait_for_manifest_error("services[1] (line ", " and services[2] (line ", 'invalid name "c.d"')
    after = [
        node.wait("a", error="launch_command"),
        node.wait("b", error="same name"),
        node.wait("c_d", warning="c.d"),
    ]
    assert [(it["version"], it["pid"]) for it in after] == [(it["version"], it["pid"]) for it in before]


def test_a_put_lasts_through_a_restart_until_the_file_changes(node):
    node.write(program("a", "file"))
    node.wait("a", version="file")
    assert node.daemon.api("PUT", ROUTE, {"services": [program("a", "put")]}).status == 200
    put = node.wait("a", version="put")
    assert node.daemon.api("PUT", ROUTE, {}).status == 400

    node.daemon.stop()
    node.daemon.start()
    assert node.wait("a") == put and node.status()["manifest"]["source"] == "PUT"
    (listed,) = node.daemon.api("GET", ROUTE).body["services"]["service"]
    assert (listed["name"], listed["version"], len(listed["startTime"])) == ("a", "put", 19)

    node.write()
    node.wait_gone("a")
    assert node.daemon.api("GET", ROUTE).body == {"services": {}}


def test_a_put_outlasts_an_edit_that_came_just_before_it(node):
    for version in "123":
        node.write(program("a", f"file{version}"))
        assert node.daemon.api("PUT", ROUTE, {"services": [program("a", f"put{version}")]}).status == 200
        # Long enough for the edit to be noticed.
        time.sleep(0.5)
        node.wait("a", version=f"put{version}")


def test_a_put_works_while_the_manifests_server_hangs(make_node):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"webhdfs://127.0.0.1:{silent.getsockname()[1]}/aux.json"
        node = make_node(args=["--manifest", uri], manifest=False)
        assert node.daemon.api("PUT", ROUTE, {"services": [program("a", "put")]}).status == 200
        node.wait("a", version="put")
        # It did not wait for the read to give up.
        assert node.status()["manifest"]["failures"] == 0


@pytest.mark.parametrize("has_manifest", [False, True])
def test_site_keys_apply_only_without_a_manifest(scratch, make_node, has_manifest):
    keys = {
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.aux-services": "metrics, mapreduce_shuffle",
        "yarn.nodemanager.aux-services.metrics.class": "prometheus",
    }
    rows = "".join(f"<property><name>{key}</name><value>{keys[key]}</value></property>" for key in keys)
    (scratch / "yarn-site.xml").write_text(f"<configuration>{rows}</configuration>")
    node = make_node(args=["--hadoop-conf", str(scratch)], manifest=has_manifest)
    node.write(program("a"))
    running = node.wait("a" if has_manifest else "metrics")
    assert node.status()["services"] == [running]
    assert has_manifest or "mapreduce_shuffle" in node.status()["manifest"]["warning"]


def test_changed_site_keys_replace_the_service(scratch, make_node):
    def site(classes):
        key = "yarn.nodemanager.aux-services"
        return silent_yarn(
            scratch, {key: "a", f"{key}.a.class": "prometheus", f"{key}.a.system-classes": classes}
        )

    def properties_in_use():
        record = json.loads((node.daemon.dir / "state/aux-services/a.json").read_text())
        return json.dumps(record["proven"])

    node = make_node(args=["--hadoop-conf", site("old.Class")], manifest=False)
    node.wait("a")
    node.daemon.stop()
    site("new.Class")
    node.daemon.start()
    node.until(lambda: "new.Class" in properties_in_use())
    assert not node.wait("a", version=None).get("warning")
    assert "version" not in node.daemon.api("GET", ROUTE).body["services"]["service"][0]


def test_an_entry_runs_only_in_its_partitions(make_node):
    node = make_node('partition = "gpu"')
    node.write(program("ours", partitions=["ssd", "gpu"]), program("theirs", partitions=[""]))
    running = node.wait("ours")
    assert node.status()["services"] == [running]
    node.write(program("ours", partitions=["ssd"]))
    node.wait_gone("ours")


def test_a_staged_version_reaches_only_its_nodes_and_a_spread_delays_it(node):
    host = json.loads((node.daemon.dir / "fs" / "node.json").read_text())["host"]

    def entries(**fields):
        stages = {"named": {"hosts": [host]}, "other": {"hosts": ["elsewhere"]}, "all": {"percent": 100}}
        return [program(name, staged=stage | fields) for name, stage in stages.items()]

    node.write(*entries(version="2"), program("slow"))
    for name, version in {"named": "2", "other": "1", "all": "2", "slow": "1"}.items():
        node.wait(name, version=version)
    node.write(*entries(version="3"), program("slow", "2", spread="87600h"))
    node.wait("named", version="3")
    waiting = node.wait("slow", version="1", warning="version 2 is spread")
    node.daemon.kill("agent")
    node.daemon.cli("aux", "list")
    assert node.wait("slow", warning="spread") == waiting
    node.write(program("named"), program("slow", "2", spread="1s"))
    node.wait("slow", version="2")
    node.wait("named", version="1")


def test_status_is_in_every_view_and_in_the_list(node):
    port = free_port()
    node.daemon.cli("app", "add", "web")
    node.write(prometheus("metrics", "1", port))
    node.wait("metrics", kind="in_process", restarts=0)
    in_view = node.daemon.view("web") / "aux-services.json"
    listed = node.daemon.cli("aux", "list", "--json").stdout
    node.until(lambda: json.loads(in_view.read_text()) == json.loads(listed))
    assert node.daemon.cli("aux", "list").stdout.splitlines()[1].split()[:3] == ["metrics", "1", "running"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as reply:
        assert "openmetrics" in reply.headers["Content-Type"] and reply.read().endswith(b"# EOF\n")
