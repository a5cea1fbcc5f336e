"""What was acknowledged stays, through moves of the master, partitions, lost nodes and lost disks."""

import concurrent.futures
import json
import subprocess

import pytest

from rigs import BIN, content_of, released_binary, run, wait_until
from rigs.members import states
from rigs.replication import (
    addresses,
    holders,
    join,
    lose_disk,
    set_address,
    start_app,
    sync_state,
    wait_for_agreement,
)


def stale_apps(node):
    return node.daemon.status()["cluster"]["stale_apps"]


def test_a_new_masters_node_that_was_behind_takes_the_latest_table_and_document(fleet, sleeper):
    app, old, new, other = start_app(fleet, 3)
    set_address(old, app, "removed", "h")
    old.daemon.publish(app, {"version": 1})
    wait_for_agreement(fleet.nodes, app)
    new.daemon.stop()
    assert old.daemon.api("DELETE", f"/v1/apps/{app}/addresses/removed").status == 204
    old.daemon.publish(app, {"version": 2})
    assert join(other, app, sleeper()).body["index"] == 0

    fleet.move_master(1, new)
    new.daemon.start()
    assert join(new, app, sleeper()).body["index"] == 1
    wait_for_agreement(fleet.nodes, app)
    assert (addresses(new, app), content_of(new.daemon.view(app) / "service.json")) == ({}, '{"version": 2}')


@pytest.mark.parametrize("loser", [0, 1], ids=["leader", "follower"])
def test_a_node_that_loses_its_disk_takes_everything_back(fleet, sleeper, loser):
    app, *nodes = start_app(fleet, 2)
    node, member = nodes[loser], sleeper()
    assert join(node, app, member, unready=True).status == 200
    assert set_address(node, app, "chief", "first", "if_absent=true").status == 200
    node.daemon.publish(app, {"version": 1})
    for _ in range(2):
        lose_disk(node)
        wait_until(node.daemon.view(app).exists)
        assert set_address(node, app, "chief", "second", "if_absent=true").status == 409
        wait_for_agreement(nodes, app)
        assert states(node.daemon.view(app)) == {"db-0": "RUNNING_BUT_UNREADY"}
        assert content_of(node.daemon.view(app) / "service.json") == '{"version": 1}'
    member.kill()
    wait_until(lambda: not holders(nodes[1 - loser], app))


def test_a_handover_waits_for_a_silent_leader_until_yarn_has_lost_it(fleet, firewall, sleeper):
    app, old, new, other = start_app(fleet, 3)
    doomed = sleeper()
    for node, process in [(old, sleeper()), (old, sleeper()), (other, doomed)]:
        assert join(node, app, process).status == 200
    wait_for_agreement(fleet.nodes, app)
    firewall.isolate(old)
    fleet.move_master(1, new)
    # A ResourceManager that has just taken over lists no healthy node either.
    listed = fleet.rm.nodes.pop(old.manager.id)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(join, other, app, sleeper())
        doomed.kill()
        wait_until(lambda: 2 not in holders(other, app))
        wait_until(lambda: content_of(other.daemon.view(app) / "addresses/am") == f"{new.host}:7000\n")
        (stale,) = wait_until(lambda: stale_apps(new))
        assert stale["waiting_for"] == [old.host] and old.host in stale["cause"]
        assert sync_state(new, app) == {"state": "stale", "since": stale["since"]}
        assert not waiting.done()

        fleet.rm.nodes[old.manager.id] = listed | {"state": "LOST"}
        assert waiting.result().body["index"] == 0
    fleet.rm.nodes[old.manager.id] = listed
    firewall.heal()

    # The node comes back. One of its members keeps its index, and the other is told.
    wait_until(lambda: holders(old, app) == {0: other.host, 1: old.host})
    wait_for_agreement(fleet.nodes, app)
    wait_until(lambda: "db-0 is already a member" in old.daemon.cli("status").stdout)


def test_a_node_that_is_cut_off_says_so_and_shows_its_own_facts(fleet, firewall, sleeper):
    app, leader, cut = start_app(fleet, 2)
    staying, leaving = sleeper(), sleeper()
    for process in [staying, leaving]:
        assert join(cut, app, process).status == 200
    firewall.isolate(cut)
    leaving.kill()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        unready = pool.submit(cut.daemon.api, "PUT", f"/v1/apps/{app}/members/db-0/ready", {"ready": False})
        alone = pool.submit(set_address, leader, app, "alone", "h")
        wait_until(lambda: states(cut.daemon.view(app)) == {"db-0": "RUNNING_BUT_UNREADY"})
        wait_until(lambda: [sync_state(node, app)["state"] for node in fleet.nodes] == ["stale"] * 2)
        # Neither a caller who leaves nor one who is refused has an effect later.
        with pytest.raises(subprocess.TimeoutExpired):
            cut.daemon.cli("address", "set", app, "left", "h:1", timeout=2)
        for reply, awaited in [(unready.result(), leader), (alone.result(), cut)]:
            assert reply.body["code"] == "unavailable" and awaited.host in reply.body["message"]
    cut.daemon.kill("agent")
    assert sync_state(cut, app)["state"] == "stale"
    assert fleet.cli("status", check=False).returncode == 1

    firewall.heal()
    wait_for_agreement(fleet.nodes, app)
    assert states(leader.daemon.view(app)) == {"db-0": "RUNNING_BUT_UNREADY"}
    assert "left" not in addresses(leader, app) and not stale_apps(cut)


def test_a_follower_whose_node_manager_has_dropped_the_application_holds_nothing_up(fleet, sleeper):
    app, leader, restarted = start_app(fleet, 2)
    assert join(restarted, app, sleeper()).status == 200
    restarted.manager.apps.clear()
    wait_until(lambda: not restarted.daemon.view(app).exists())
    wait_until(lambda: not holders(leader, app))
    assert join(leader, app, sleeper()).body["index"] == 0
    wait_for_agreement([leader], app)


def test_a_new_leader_that_cannot_store_the_latest_document_takes_nobody_back(fleet):
    old, small, other = fleet.add(), fleet.add(cluster_config='[limits]\ndocument_size = "64K"'), fleet.add()
    app, large = fleet.run(1, old), {"padding": " " * 100_000}

    def shown(node):
        return json.loads(content_of(node.daemon.view(app) / "service.json") or "null")

    old.daemon.publish(app, {"version": 1})
    wait_until(lambda: shown(small) == {"version": 1})
    old.daemon.publish(app, large)
    wait_until(lambda: shown(other) == large and stale_apps(small))
    fleet.move_master(1, small)
    wait_until(lambda: content_of(other.daemon.view(app) / "addresses/am") == f"{small.host}:7000\n")
    for name in ["first", "second"]:
        assert set_address(other, app, name, "h").status == 200
        assert shown(other) == large and stale_apps(small)
        small.daemon.kill("agent")
    other.daemon.publish(app, {"version": 2})
    wait_for_agreement(fleet.nodes, app)


def test_a_table_is_found_on_a_node_whose_containers_have_ended(fleet):
    app, old, idle = start_app(fleet, 2)
    assert set_address(old, app, "db", "kept").status == 200
    new = fleet.add()
    old.daemon.stop()
    old.listed["state"] = "LOST"
    fleet.nodes[:] = [new]
    fleet.move_master(1, new)
    wait_until(new.daemon.view(app).exists)
    assert set_address(new, app, "db", "other", "if_absent=true").status == 409
    wait_for_agreement([new, idle], app)


@pytest.mark.parametrize("step", [1, -1], ids=["leader first", "leader last"])
def test_a_roll_from_the_last_release_keeps_members_and_addresses_and_so_does_a_second(fleet, sleeper, step):
    old = released_binary()
    nodes = [fleet.add(old) for _ in range(3)]
    app, members = fleet.run(1, nodes[0]), {}

    def add_members():
        for node in nodes:
            process = sleeper()
            reply = wait_until(lambda n=node, p=process: (r := join(n, app, p)).status == 200 and r)
            members[reply.body["index"]] = node, process
        wait_until(lambda: all(len(holders(node, app)) == len(members) for node in nodes))

    add_members()
    wait_until(lambda: set_address(nodes[1], app, "owned", "h", "ephemeral=true").status == 200)
    set_address(nodes[2], app, "plain", "h")
    nodes[0].daemon.publish(app, {"version": 1})
    wait_until(lambda: all(len(addresses(node, app)) == 2 for node in nodes))

    for round in range(2):
        for number, node in enumerate(nodes[::step]):
            node.daemon.cli("upgrade", "--binary", BIN)
            if (round, number) == (0, 0):
                members.pop(1)[1].kill()
                set_address(nodes[1], app, "meanwhile", "h")
        wait_for_agreement(nodes, app)
        assert holders(nodes[0], app) == {index: node.host for index, (node, _) in members.items()}
        assert set(addresses(nodes[0], app)) == {"owned", "plain", "meanwhile"}
        assert content_of(nodes[2].daemon.view(app) / "service.json") == '{"version": 1}'
        if round == 0:
            for node in nodes:
                run(old, "--dir", node.daemon.dir, "upgrade")
            add_members()


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_ten_thousand_members_keep_their_indexes_through_a_move_lost_disks_and_a_rotation(fleet, sleeper):
    app, *nodes = start_app(fleet, 5)
    processes = [sleeper() for _ in range(100)]

    def join_as(number):
        reply = join(nodes[number % 5], app, processes[number % 100], container=f"c{number}")
        assert reply.status == 200, reply
        return reply.body["index"], nodes[number % 5].host

    faults = [
        lambda: fleet.move_master(1, nodes[1]),
        lambda: run(BIN, "token", "rotate", fleet.keys),
        lambda: run(BIN, "token", "retire", fleet.keys),
        lambda: fleet.move_master(1, nodes[2]),
    ]
    with concurrent.futures.ThreadPoolExecutor(200) as pool:
        given = []
        for count, joined in enumerate(pool.map(join_as, range(10_000))):
            given.append(joined)
            if count % 2000 == 1999 and faults:
                faults.pop(0)()
    expected = dict(given)
    assert sorted(expected) == [*range(10_000)]
    assert join(nodes[3], app, sleeper()).body["code"] == "limit_exceeded"
    for node in [nodes[2], nodes[4]]:
        lose_disk(node)
        wait_for_agreement(nodes, app, 120)
        assert holders(node, app) == expected
    for process in processes:
        process.kill()
    wait_until(lambda: not any(holders(node, app) for node in nodes), 120)
