"""Sources that are down or answer nonsense, and a node with many applications. YARN is a stand-in here."""

import json
import threading
import time
from types import SimpleNamespace

import pytest

from rigs import BIN, NOBODY, as_user, certificates, content_of, run, wait_until
from rigs.fake_yarn import NodeManager, ResourceManager, app_id, container_id, write_site

APP = app_id(1)
POLL = 0.05
FAULTS = {
    "no answer": ("drop", "no answer from"),
    "a web page": ((200, b"<html>Welcome</html>"), "it is not JSON"),
    "half an answer": ((200, b'{"apps": {"app": ['), "it is not JSON"),
    "another shape": ((200, {}), "missing field"),
    "nothing": ((200, b""), "it is not JSON"),
    "a 404 that is not Hadoop's": ((404, b"Not Found"), "404"),
    "Hadoop's 404 for an I/O error": (
        (404, {"RemoteException": {"exception": "IOException", "message": "disk\nat org.apache"}}),
        "404 Not Found: disk",
    ),
    "overload": ((503, b""), "503"),
}


@pytest.fixture
def yarn(scratch, make_daemon):
    """Two ResourceManagers, the first active, and a way to add nodes."""
    servers = [ResourceManager(), ResourceManager()]
    servers[1].fault = (307, b"This is standby RM.")
    site = {
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.ha.rm-ids": "a,b",
        "yarn.resourcemanager.webapp.address.a": servers[0].address,
        "yarn.resourcemanager.webapp.address.b": servers[1].address,
        "yarn.webapp.api-service.enable": "true",
    }
    token_file = scratch / "token"
    run(BIN, "token", "create", token_file)

    def add_node(number, listen=False, more="", poll=POLL, service_interval="50ms", **options):
        manager = NodeManager(f"127.0.1.{number}")
        servers.append(manager)
        conf = write_site(
            scratch / f"conf{number}", site | {"yarn.nodemanager.webapp.address": manager.address}
        )
        config = f'[yarn]\npoll_interval = {poll}\nservice_interval = "{service_interval}"\n'
        config += f'[cluster]\ntoken_file = "{token_file}"\n{more}'
        flags = ["--hadoop-conf", conf, *(["--listen", f"{manager.host}:8051"] if listen else [])]
        return manager, make_daemon(config, flags, **options)

    yield SimpleNamespace(rm=servers[0], standby=servers[1], add_node=add_node, token_file=token_file)
    for server in servers:
        server.close()


def source(daemon, name):
    return next((each for each in daemon.status()["yarn"]["sources"] if each["name"] == name), {})


def error_of(daemon, name):
    return source(daemon, name).get("error") or ""


def wait_for_file(daemon, name, content, app=APP):
    wait_until(lambda: content_of(daemon.view(app) / name) == content)


def wait_for_requests(server, count):
    seen = len(server.paths)
    wait_until(lambda: len(server.paths) >= seen + count)


def worker_node(yarn):
    """A node with one worker, and no peer."""
    manager, daemon = yarn.add_node(1)
    yarn.rm.run(1, SimpleNamespace(id="127.0.1.9:45454", host="127.0.1.9"))
    manager.run(1, container_id(1, sequence=2))
    wait_for_file(daemon, "addresses/am", "127.0.1.9:7000\n")
    return manager, daemon


def two_nodes(yarn, **options):
    """The master on the first, and a worker on the second."""
    (first, leader), (second, follower) = (yarn.add_node(n, listen=True, **options) for n in (1, 2))
    yarn.rm.run(1, first)
    first.run(1, container_id(1))
    second.run(1, container_id(1, sequence=2))
    for daemon in (leader, follower):
        wait_for_file(daemon, "addresses/am", "127.0.1.1:7000\n")
    return first, leader, second, follower


@pytest.mark.parametrize("name", ["node_manager", "resource_manager"])
def test_a_faulty_source_changes_no_file_and_shows_in_status(yarn, name):
    manager, daemon = worker_node(yarn)
    server = manager if name == "node_manager" else yarn.rm
    for case, (server.fault, expected) in FAULTS.items():
        wait_until(lambda expected=expected: expected in error_of(daemon, name))
        assert server.address in error_of(daemon, name), case
        assert content_of(daemon.view(APP) / "addresses/am") == "127.0.1.9:7000\n", case
        server.fault = None
        wait_until(lambda: source(daemon, name)["ok"])

    server.fault = "drop"
    wait_until(lambda: source(daemon, name)["stale_seconds"] >= 1)
    daemon.stop()
    daemon.start()
    wait_until(lambda: error_of(daemon, name))
    assert content_of(daemon.view(APP) / "addresses/am") == "127.0.1.9:7000\n"


def test_only_a_definite_answer_removes_an_application(yarn):
    manager, daemon = worker_node(yarn)
    daemon.publish("plain", {})
    daemon.publish(app_id(7), {})
    manager.hidden = True
    del yarn.rm.apps[APP]
    wait_for_requests(manager, 6)
    assert daemon.view(APP).exists()

    daemon.stop()
    del manager.apps[APP]
    daemon.start()
    wait_until(lambda: not daemon.view(APP).exists())
    assert {app["id"] for app in daemon.status()["apps"]} == {"plain", app_id(7)}

    yarn.rm.run(8, manager, state="FINISHED")
    daemon.api("PUT", f"/v1/apps/{app_id(8)}/service", {})
    wait_until(lambda: f"/ws/v1/cluster/apps/{app_id(8)}" in yarn.rm.paths)
    wait_until(lambda: not daemon.view(app_id(8)).exists())


def test_a_standby_that_answers_200_with_text_is_passed_over(yarn):
    manager, daemon = worker_node(yarn)
    yarn.standby.run(1, manager, attempt=2, port=7002)
    yarn.rm.fault, yarn.standby.fault = (200, b"Can not find any active RM."), None
    wait_for_file(daemon, "addresses/am", "127.0.1.1:7002\n")
    assert yarn.standby.address in source(daemon, "resource_manager")["url"]


def test_a_stub_or_another_applications_document_is_not_published(yarn):
    manager, daemon = yarn.add_node(1)
    good = {"id": APP, "components": [{"name": "a", "configuration": {"env": {"KEY": "s3cr3t"}}}]}
    yarn.rm.services["web"] = (200, good)
    yarn.rm.run(1, manager, name="web", applicationType="yarn-service")
    manager.run(1, container_id(1))
    wait_for_file(daemon, "service.json", json.dumps(good))
    for answer, expected in [
        ((200, good | {"id": app_id(2)}), "did not answer with the document"),
        ((200, json.dumps(good).encode()[:-2]), "it is not JSON"),
        ((404, {"diagnostics": "Service web not found"}), "Service web not found"),
        ((200, {"id": APP, "state": "ACCEPTED", "components": []}), ""),
    ]:
        yarn.rm.services["web"] = answer
        wait_for_requests(yarn.rm, 3)
        wait_until(lambda expected=expected: expected in error_of(daemon, "services_api"))
        assert content_of(daemon.view(APP) / "service.json") == json.dumps(good)
    assert "s3cr3t" not in daemon.log() + json.dumps(daemon.status())


def test_a_view_added_in_advance_by_another_user_is_replaced(yarn, public_bin):
    manager, daemon = yarn.add_node(1)
    run(*as_user(NOBODY, public_bin, "--dir", daemon.dir, "publish", APP, "-"), input="{}")
    manager.run(1, container_id(1))
    wait_until(lambda: [(app["user"], app["uid"]) for app in daemon.status()["apps"]] == [("amy", 0)])
    assert content_of(daemon.view(APP) / "service.json") is None


def test_a_view_that_another_user_adds_again_later_gets_nothing_and_is_replaced(yarn, public_bin):
    manager, daemon = worker_node(yarn)
    manager.fault = "drop"
    wait_until(lambda: error_of(daemon, "node_manager"))
    daemon.cli("app", "remove", APP)
    run(*as_user(NOBODY, public_bin, "--dir", daemon.dir, "publish", APP, "-"), input="{}")
    wait_for_requests(manager, 6)
    assert content_of(daemon.view(APP) / "addresses/am") is None

    manager.fault = None
    wait_for_file(daemon, "addresses/am", "127.0.1.9:7000\n")
    assert [(app["user"], app["uid"]) for app in daemon.status()["apps"]] == [("amy", 0)]
    assert content_of(daemon.view(APP) / "service.json") is None


def test_a_view_goes_when_yarn_has_forgotten_an_application_that_never_ran_here(yarn):
    _, daemon = yarn.add_node(1)
    yarn.rm.run(1, SimpleNamespace(id="127.0.1.9:45454", host="127.0.1.9"))
    daemon.publish(APP, {})
    wait_for_file(daemon, "addresses/am", "127.0.1.9:7000\n")
    del yarn.rm.apps[APP]
    wait_until(lambda: not daemon.view(APP).exists())


def test_a_view_goes_though_a_crash_lost_the_record_of_its_application(yarn):
    manager, daemon = yarn.add_node(1)
    manager.run(1, container_id(1))
    (record,) = wait_until(lambda: list(daemon.dir.glob("state/yarn-apps/*.json")))
    daemon.stop()
    record.unlink()
    del manager.apps[APP]
    daemon.start()
    wait_until(lambda: not daemon.view(APP).exists())


def test_an_error_about_one_application_keeps_its_view_and_holds_up_no_other(yarn):
    manager, daemon = worker_node(yarn)
    manager.faults_by_app[APP] = (403, b"")
    del manager.apps[APP]
    manager.run(2, container_id(2))
    wait_until(daemon.view(app_id(2)).exists)
    del manager.apps[app_id(2)]
    wait_until(lambda: not daemon.view(app_id(2)).exists())
    assert daemon.view(APP).exists() and "403" in error_of(daemon, "node_manager")


def test_a_slow_copy_from_the_resourcemanager_does_not_undo_a_push(yarn):
    manager, daemon = yarn.add_node(1)
    asked, pushed = threading.Event(), threading.Event()

    def slow_answer():
        yarn.rm.services["web"] = (200, {"id": APP, "components": []})
        asked.set()
        pushed.wait(30)
        return 200, {"id": APP, "components": [{"name": "old"}]}

    yarn.rm.services["web"] = slow_answer
    yarn.rm.run(1, manager, name="web", applicationType="yarn-service")
    manager.run(1, container_id(1))
    assert asked.wait(30)
    daemon.publish(APP, {"version": "pushed"})
    pushed.set()
    wait_for_requests(yarn.rm, 3)
    assert content_of(daemon.view(APP) / "service.json") == '{"version": "pushed"}'


def test_a_stable_service_is_fetched_seldom_until_its_containers_change(yarn):
    manager, daemon = yarn.add_node(1, start=False)
    config = daemon.config_file.read_text()
    daemon.config_file.write_text(config.replace("[yarn]\n", '[yarn]\nquiet_service_interval = "1h"\n'))
    daemon.start()
    document = {"id": APP, "state": "STABLE", "components": [{"name": "a"}]}
    yarn.rm.services["web"] = (200, document)
    yarn.rm.run(1, manager, name="web", applicationType="yarn-service")
    manager.run(1, container_id(1))
    # One fetch brings the document, and thirty bring no news.
    wait_until(lambda: yarn.rm.paths.count("/app/v1/services/web") >= 31)
    wait_for_requests(manager, 10)
    assert yarn.rm.paths.count("/app/v1/services/web") == 31

    flexed = document | {"state": "FLEX"}
    yarn.rm.services["web"] = (200, flexed)
    manager.run(1, container_id(1), container_id(1, sequence=2))
    wait_for_file(daemon, "service.json", json.dumps(flexed))


def test_a_burst_ends_in_its_last_version_over_tls(yarn, scratch):
    tls = certificates.issue(scratch / "tls", "127.0.1.1", "127.0.1.2")
    more = f'[cluster.tls]\ncert_file = "{tls.cert}"\nkey_file = "{tls.key}"\nca_file = "{tls.ca}"\n'
    _, leader, _, follower = two_nodes(yarn, more=more)
    seen = []
    for version in range(1, 101):
        leader.publish(APP, {"version": version})
        seen.append(
            json.loads(content_of(follower.view(APP) / "service.json") or '{"version": 0}')["version"]
        )
    wait_for_file(follower, "service.json", '{"version": 100}')
    assert seen == sorted(seen)
    assert follower.status()["cluster"]["peers"][0]["url"] == "https://127.0.1.1:8051"


def test_a_push_is_not_undone_by_a_masters_node_that_lags(yarn):
    (first, leader), (second, follower) = (
        yarn.add_node(n, listen=True, service_interval="1m") for n in (1, 2)
    )
    yarn.rm.services["web"] = (200, {"id": APP, "components": []})
    yarn.rm.run(1, first, name="web", applicationType="yarn-service")
    first.run(1, container_id(1))
    second.run(1, container_id(1, sequence=2))
    leader.publish(APP, {"version": 1})
    wait_for_file(follower, "service.json", '{"version": 1}')

    follower.publish(APP, {"version": 3})
    leader.publish(APP, {"version": 2})
    # The second address travels only after the delivery of the first, and of the document, has ended.
    for port in (1, 2):
        leader.cli("address", "set", APP, "ui", f"host:{port}")
        wait_for_file(follower, "addresses/ui", f"host:{port}\n")
    assert content_of(follower.view(APP) / "service.json") == '{"version": 3}'


def test_the_request_rate_does_not_grow_with_applications(yarn):
    """Two nodes share 200 applications, and each has the masters of half."""
    nodes = [yarn.add_node(number, listen=True, poll=0.2) for number in (1, 2)]
    for number in range(1, 201):
        yarn.rm.run(number, nodes[number % 2][0])
    for side, (manager, _) in enumerate(nodes):
        fault, manager.fault = manager.fault, "drop"
        for number in range(1, 201):
            manager.run(number, container_id(number, sequence=1 if number % 2 == side else 2))
        manager.fault = fault
    for _, daemon in nodes:
        wait_until(lambda d=daemon: sum(bool(app["addresses"]) for app in d.status()["apps"]) == 200, 120)
    arrival = len(yarn.rm.paths)

    def quiet_for_ten_polls():
        before = len(yarn.rm.paths)
        time.sleep(2)
        return len(yarn.rm.paths) - before <= len(nodes)

    wait_until(quiet_for_ten_polls)
    print(f"\n200 applications arriving on 2 nodes cost {arrival} requests", end="")
    assert arrival <= 200 * len(nodes)
    assert [len(daemon.status()["cluster"]["peers"]) for _, daemon in nodes] == [1, 1]
