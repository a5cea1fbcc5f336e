"""What one node changes reaches the others: documents, members and addresses, while no node is lost."""

import concurrent.futures
import hashlib
import json

import pytest

from rigs import BIN, NOBODY, as_user, certificates, content_of, released_binary, run, wait_until
from rigs.documents import instance
from rigs.fake_yarn import app_id, container_id
from rigs.fleet import frozen
from rigs.replication import addresses, holders, join, set_address, start_app, sync_state, wait_for_agreement


def document(version):
    """The ids do not compress, so the whole of it is never small."""
    containers = [
        instance("web", index, ip="192.0.2.1", id=hashlib.sha256(b"%d" % index).hexdigest())
        for index in range(5000)
    ]
    containers[version * 97 % 5000]["hostname"] = f"v{version}.example"
    return json.dumps({"components": [{"name": "web", "containers": containers}]})


def shown(node, app):
    return content_of(node.daemon.view(app) / "service.json")


def test_a_change_costs_under_a_hundredth_also_after_restarts_and_missed_versions(fleet, firewall):
    app, leader, follower, _ = start_app(fleet, 3)

    def bytes_to_publish(*versions):
        firewall.take_byte_count()
        for version in versions:
            leader.daemon.publish(app, document(version).encode())
        if follower.daemon.process.poll() is not None:
            follower.daemon.start()
        wait_for_agreement(fleet.nodes, app)
        assert shown(follower, app) == document(versions[-1])
        return firewall.take_byte_count() / 2

    size = len(document(0))
    assert bytes_to_publish(0) > size / 5
    assert bytes_to_publish(1) < size / 100
    # These include new connections, and the attempts to make them.
    follower.daemon.stop()
    assert bytes_to_publish(2, 3) < size / 20
    leader.daemon.kill("agent")
    assert bytes_to_publish(4) < size / 20

    with frozen(follower.daemon):
        for version in range(5, 16):
            leader.daemon.publish(app, document(version).encode())
    wait_until(lambda: shown(follower, app) == document(15))


def test_a_document_from_any_node_reaches_all_and_its_preconditions_hold_across_them(fleet):
    app, leader, first, second = start_app(fleet, 3)

    def put(node, body, *headers):
        flags = [word for header in headers for word in ("-H", header)]
        url, socket = f"http://localhost/v1/apps/{app}/service", node.daemon.dir / "api.sock"
        written = ["-o", "/dev/null", "-w", "%{http_code} %header{etag}"]
        return run(
            "curl", "-s", "--unix-socket", socket, "-XPUT", "-d", body, *flags, *written, url
        ).stdout.split()

    status, tag = put(first, '{"v": 1}', "If-None-Match: *")
    assert (status, shown(first, app), shown(leader, app)) == ("200", '{"v": 1}', '{"v": 1}')
    assert put(second, '{"v": 2}', "If-None-Match: *") == ["412"]
    assert put(first, '{"v": 3}', f"If-Match: {tag}")[0] == "200"
    assert put(first, '{"v": 4}', f"If-Match: {tag}") == ["412"]
    assert put(second, "[") == ["400"]
    wait_for_agreement(fleet.nodes, app)
    assert shown(second, app) == '{"v": 3}'
    assert second.daemon.publish(app, {"components": 1})["warnings"]


def test_a_document_that_came_before_the_master_reaches_all(fleet):
    leader, early = fleet.add(), fleet.add()
    fleet.rm.run(1, leader.manager, state="ACCEPTED", masterNodeId="", amContainerLogs="", amRPCAddress="")
    early.daemon.publish(app_id(1), {"early": True})
    assert set_address(early, app_id(1), "db", "early").status == 200
    app = fleet.run(1, leader)
    wait_until(lambda: (shown(leader, app), addresses(leader, app)) == ('{"early": true}', {"db": "early"}))


def test_a_document_past_one_nodes_limit_makes_that_view_stale_and_stops_nothing_else(fleet, sleeper):
    leader, small = fleet.add(), fleet.add(cluster_config='[limits]\ndocument_size = "64K"')
    app = fleet.run(1, leader)
    for padding in [" " * 5_000_000, hashlib.shake_128().hexdigest(200_000)]:
        leader.daemon.publish(app, {"padding": padding})
        wait_until(lambda: "limits.document_size" in str(small.daemon.status()["cluster"]["stale_apps"]))
        assert sync_state(small, app)["state"] == "stale"
        assert join(small, app, sleeper()).status == 200
        assert small.daemon.api("PUT", f"/v1/apps/{app}/service", {"padding": padding}).status == 413
        leader.daemon.publish(app, {})
        wait_for_agreement(fleet.nodes, app)


def test_a_crowd_gets_every_index_once_and_one_refusal_harms_no_other(fleet, sleeper):
    app, *nodes = start_app(fleet, 5, cluster_config="[limits]\naddresses = 21")
    assert join(nodes[1], app, sleeper(), index=0).status == 200
    processes = [sleeper() for _ in range(50)]
    wanted = [{"index": 0} if number % 10 == 7 else {} for number in range(50)]
    with concurrent.futures.ThreadPoolExecutor(50) as pool:
        sets = [pool.submit(set_address, nodes[n % 5], app, f"name-{n}", "h") for n in range(30)]
        joins = list(pool.map(lambda n: join(nodes[n % 5], app, processes[n], **wanted[n]), range(50)))
    assert [reply.status for reply in joins] == [409 if fields else 200 for fields in wanted]
    assert sorted(reply.result().status for reply in sets) == [200] * 20 + [413] * 10
    wait_for_agreement(nodes, app)
    assert (list(holders(nodes[0], app)), len(addresses(nodes[0], app))) == ([*range(46)], 20)


def test_addresses_follow_one_order_whichever_node_sets_or_removes_them(fleet, sleeper):
    app, leader, first, second = start_app(fleet, 3)
    assert set_address(first, app, "db", "future", timestamp=2**62).status == 200
    assert set_address(second, app, "db", "later").status == 200
    assert set_address(leader, app, "db", "older", timestamp=5).body["code"] == "stale_address"
    assert set_address(first, app, "db", "next", attempt_id=2, timestamp=1).status == 200
    assert set_address(second, app, "db", "other", "if_absent=true").status == 409
    # The node that removes need not have seen the address yet.
    for _ in range(10):
        assert set_address(first, app, "brief", "h", "if_absent=true").status == 200
        assert second.daemon.api("DELETE", f"/v1/apps/{app}/addresses/brief").status == 204
    assert set_address(second, app, "am", "proxy").status == 200
    wait_for_agreement(fleet.nodes, app)
    assert addresses(first, app) == {"db": "next"}
    assert content_of(leader.daemon.view(app) / "addresses/am") == "proxy:1\n"


def test_a_user_who_calls_before_the_daemon_knows_the_application_does_not_win_alone(fleet, public_bin):
    leader, late = fleet.add(), fleet.add(poll="1h")
    late.daemon.config_file.write_text(
        late.daemon.config_file.read_text().replace("[yarn]\n", '[yarn]\ncontainer_user = "nobody"\n')
    )
    late.daemon.cli("upgrade")
    wait_until(lambda: late.daemon.status()["yarn"]["sources"][0]["ok"])
    fleet.nodes.remove(late)
    app = fleet.run(1, leader)
    assert set_address(leader, app, "chief", "first", "if_absent=true").status == 200
    late.manager.run(1, container_id(1, sequence=9))
    claim = ["address", "set", app, "chief", "second:1", "--if-absent"]
    refused = run(*as_user(NOBODY, public_bin, "--dir", late.daemon.dir, *claim), check=False)
    assert "is already first:1" in refused.stderr


def test_under_an_unmanaged_master_a_join_is_refused_with_that_reason(fleet, sleeper):
    node, app = fleet.add(), app_id(1)
    fleet.rm.run(1, node.manager, unmanagedApplication=True, masterNodeId="", amContainerLogs="")
    node.manager.run(1, container_id(1, sequence=2))
    wait_until((node.daemon.view(app) / "addresses/am").exists)
    for reply in [join(node, app, sleeper()), set_address(node, app, "db", "h", "if_absent=true")]:
        assert reply.status == 400 and "unmanaged" in reply.body["message"]
    assert "stays on this node" in node.daemon.publish(app, {})["warnings"][0]


@pytest.mark.parametrize("kind", ["keys", "certificates", "release"])
def test_a_mismatch_is_named_and_no_document_crosses_it(fleet, scratch, kind):
    run(BIN, "token", "create", scratch / "other")
    tls = certificates.issue(scratch / "tls", "127.0.1.1")
    site = f'tls = {{cert_file = "{tls.cert}", key_file = "{tls.key}", ca_file = "{tls.ca}"}}'
    options, named = {
        "keys": ({"keys": scratch / "other"}, "its key file is another"),
        "certificates": ({"cluster_config": site}, "[cluster.tls]"),
        "release": ({"binary": released_binary()}, "release 0.2.0"),
    }[kind]
    odd, usual = fleet.add(**options), fleet.add()
    app = fleet.run(1, odd)
    odd.daemon.publish(app, {"secret": 1})
    wait_until(lambda: named in str(usual.daemon.status()["cluster"]["peers"]))
    assert named in fleet.cli("status", check=False).stdout
    assert shown(usual, app) is None


def test_changes_go_on_through_a_rotation_and_a_node_with_only_the_old_key_is_shut_out(fleet, scratch):
    files = [scratch / f"keys-{number}" for number in range(3)]
    for file in files:
        run("cp", "-p", fleet.keys, file)
    leader, follower, forgotten = (fleet.add(keys=file) for file in files)
    app = fleet.run(1, leader)
    for step in ["rotate", "retire"]:
        run(BIN, "token", step, fleet.keys)
        for number, file in enumerate(files[:2]):
            wait_for_agreement([leader, follower] if step == "retire" else fleet.nodes, app)
            run("cp", "-p", fleet.keys, file)
            follower.daemon.kill("agent")
            assert set_address(follower, app, f"{step}-{number}", "h").status == 200
    wait_until(lambda: "key file" in str(forgotten.daemon.status()["cluster"]["peers"]))
    assert len(addresses(leader, app)) == 4 and "retire-1" not in addresses(forgotten, app)
