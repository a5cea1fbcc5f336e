"""Deltas between daemons: what they save, and how a follower gets past each fault."""

import collections
import concurrent.futures
import contextlib
import hashlib
import itertools
import json
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from rigs import BIN, content_of, released_binary, wait_until
from rigs.documents import instance
from rigs.fleet import PORT, frozen
from rigs.members import table
from rigs.proxy import Proxy


def document(version):
    """The ids do not compress, so the whole of it is never small."""
    containers = [
        instance("web", index, ip="192.0.2.1", id=hashlib.sha256(b"%d" % index).hexdigest())
        for index in range(3000)
    ]
    containers[version * 97 % 3000]["hostname"] = f"v{version}.example"
    return json.dumps({"components": [{"name": "web", "containers": containers}]})


def shown(node, app):
    return content_of(node.daemon.view(app) / "service.json")


@pytest.fixture
def pair(fleet):
    leader = fleet.add()
    with contextlib.closing(Proxy(leader.host, PORT)) as proxy:
        follower = fleet.add(cluster_config=f"peer_port = {proxy.port}")
        app = fleet.run(1, leader)

        def publish(version):
            leader.daemon.publish(app, document(version).encode())

        def bytes_to_reach(version):
            wait_until(lambda: shown(follower, app) == document(version))
            replies, proxy.replies = proxy.replies, []
            return sum(size for _, size in replies)

        publish(0)
        assert bytes_to_reach(0) > 90_000
        yield SimpleNamespace(
            leader=leader,
            follower=follower,
            app=app,
            proxy=proxy,
            publish=publish,
            bytes_to_reach=bytes_to_reach,
        )


def test_a_change_costs_under_a_hundredth_also_after_restarts_and_missed_versions(pair):
    small = len(document(0)) / 100
    for version in [1, 2]:
        pair.publish(version)
        assert pair.bytes_to_reach(version) < small
    pair.follower.daemon.stop()
    pair.publish(3), pair.publish(4)
    pair.follower.daemon.start()
    assert pair.bytes_to_reach(4) < small
    pair.leader.daemon.kill("agent")
    # The new agent has stamped the document once it has passed an address on.
    pair.leader.daemon.cli("address", "set", pair.app, "ui", "host:1")
    wait_until((pair.follower.daemon.view(pair.app) / "addresses/ui").exists)
    pair.publish(5)
    assert pair.bytes_to_reach(5) < small

    with frozen(pair.follower.daemon):
        for version in range(6, 20):
            pair.publish(version)
    pair.bytes_to_reach(19)
    # A version of its own is not the base that the leader thinks it has.
    pair.follower.daemon.publish(pair.app, {"own": True})
    pair.publish(20)
    pair.bytes_to_reach(20)


def damaging(part):
    def change(path, body):
        if not path.endswith("/news"):
            return body
        news = json.loads(body)
        for update in news.get("updates", {}).values():
            if delta := update.get(part):
                middle = len(delta["zstd"]) // 2
                delta["zstd"] = delta["zstd"][:middle] + "AAAA" + delta["zstd"][middle + 4 :]
        return json.dumps(news).encode()

    return change


@pytest.mark.parametrize("part", ["news", "document"])
def test_a_follower_gets_past_damaged_deltas_by_itself(pair, part):
    pair.proxy.change = damaging(part)
    for version in [1, 2]:
        pair.publish(version)
        assert pair.bytes_to_reach(version) > len(document(0))


def test_bytes_that_fail_the_digest_are_never_shown(pair):
    pair.proxy.change = lambda path, body: damaging("document")(path, body).replace(b"web-7.", b"web-8.")
    pair.publish(1)
    wait_until(lambda: "fails its digest" in str(pair.follower.daemon.status()["cluster"]["peers"]))
    assert shown(pair.follower, pair.app) == document(0)
    pair.proxy.change = lambda _, body: body
    pair.bytes_to_reach(1)


def test_a_delta_past_the_followers_limit_is_refused(fleet):
    leader, follower = fleet.add(), fleet.add(cluster_config='[limits]\ndocument_size = "64K"')
    app = fleet.run(1, leader)
    leader.daemon.publish(app, {"padding": " " * 5_000_000})
    wait_until(lambda: "more than 65536 bytes" in str(follower.daemon.status()["cluster"]["peers"]))
    assert shown(follower, app) is None
    leader.daemon.publish(app, {})
    wait_until(lambda: shown(follower, app) == "{}")


@pytest.mark.parametrize("old", ["leader", "follower"])
def test_the_first_release_leads_and_follows_through_a_burst(fleet, old):
    leader, follower = (
        fleet.add(released_binary() if role == old else BIN) for role in ["leader", "follower"]
    )
    stuck = fleet.add()
    app, versions = fleet.run(1, leader), [document(version) for version in range(12)]
    with frozen(stuck.daemon):
        for version in versions:
            leader.daemon.publish(app, version.encode())
            assert shown(follower, app) in [None, *versions]
        leader.daemon.cli("address", "set", app, "ui", "host:1")
        wait_until(lambda: shown(follower, app) == versions[-1])
        wait_until((follower.daemon.view(app) / "addresses/ui").exists)
    wait_until(lambda: shown(stuck, app) == versions[-1])


@contextlib.contextmanager
def process():
    with subprocess.Popen(["sleep", "600"]) as sleeper:
        try:
            yield sleeper.pid
        finally:
            sleeper.kill()


def join(node, app, pid, **fields):
    return node.daemon.api("POST", f"/v1/apps/{app}/members", {"component": "db", "pid": pid} | fields)


def test_a_crowd_gets_every_index_once_and_one_refusal_harms_no_other(fleet):
    nodes = [fleet.add() for _ in range(5)]
    app = fleet.run(1, nodes[0])
    with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor(50) as pool:
        assert join(nodes[1], app, stack.enter_context(process()), index=0).status == 200
        pids = [stack.enter_context(process()) for _ in range(50)]
        wanted = [{"index": 0} if number % 10 == 7 else {} for number in range(50)]
        replies = list(pool.map(lambda n: join(nodes[n % 5], app, pids[n], **wanted[n]), range(50)))
        assert [reply.status for reply in replies] == [409 if fields else 200 for fields in wanted]
        for node in nodes:
            wait_until(
                lambda node=node: [int(row[1]) for row in table(node.daemon.view(app))] == [*range(46)]
            )


@pytest.mark.parametrize("where", ["leader", "follower"])
def test_a_member_that_flaps_sends_a_bounded_number_of_updates_and_its_last_state(fleet, where):
    leader = fleet.add()
    with contextlib.closing(Proxy(leader.host, PORT)) as proxy, process() as pid:
        follower = fleet.add(cluster_config=f"peer_port = {proxy.port}")
        app = fleet.run(1, leader)
        own, other = (leader, follower) if where == "leader" else (follower, leader)
        assert join(own, app, pid).status == 200
        wait_until(lambda: table(other.daemon.view(app)))
        proxy.replies, began = [], time.monotonic()
        for flap in range(301):
            reply = own.daemon.api("PUT", f"/v1/apps/{app}/members/db-0/ready", {"ready": flap % 2 == 1})
            assert reply.status < 300
        wait_until(lambda: table(other.daemon.view(app))[0][5] != "READY")
        by_route = collections.Counter(path for path, _ in proxy.replies)
        # A slow machine only makes this easier.
        assert max(by_route.values()) <= (time.monotonic() - began) / 0.02 + 3


def test_a_followers_address_that_the_leader_soon_removes_stays_removed(fleet):
    leader, follower = fleet.add(), fleet.add()
    app, is_over = fleet.run(1, leader), threading.Event()

    def flap():
        for ready in itertools.takewhile(lambda _: not is_over.is_set(), itertools.cycle([False, True])):
            leader.daemon.api("PUT", f"/v1/apps/{app}/members/db-0/ready", {"ready": ready})

    with process() as pid, concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        assert join(leader, app, pid).status == 200
        stack.callback(is_over.set)
        # The leader gathers its changes while a member flaps.
        pool.submit(flap)
        for name in "abcde":
            follower.daemon.cli("address", "set", app, name, "host:1")
            wait_until(
                lambda n=name: leader.daemon.api("DELETE", f"/v1/apps/{app}/addresses/{n}").status < 300
            )
            wait_until(lambda n=name: not (follower.daemon.view(app) / "addresses" / n).exists())
