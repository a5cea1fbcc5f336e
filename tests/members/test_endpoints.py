"""A member's address and ports, and members that are kept."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs import run, wait_until
from rigs.containers import VIEW, interface, running
from rigs.members import environment, states, table, wait_for_states

DB = ["--app", "shop", "--component", "db"]
LAN = ["link add lan type veth peer name lan-far", "link set lan up", "link set lan-far up"]
IPV4 = [*LAN, "address add 192.0.2.10/24 dev lan"]
ROUTED = [*IPV4, "route add default via 192.0.2.1"]
IPV6 = [*LAN, "address add 2001:db8::10/64 dev lan nodad", "route add default via 2001:db8::1"]


def link(name, address, state="up"):
    made = [f"link add {name} type veth peer name far", f"address add {address} dev {name}"]
    return [*made, f"link set {name} {state}", "link set far up"]


# Each has the commands of `ip`, and the address that peers can reach.
NETWORKS = {
    "a second link": ([*link("eth9", "10.1.1.1/24"), *ROUTED], "192.0.2.10"),
    "link-local": ([*link("usb0", "169.254.0.2/16"), *IPV4], "192.0.2.10"),
    "docker0": ([*link("docker0", "172.17.0.1/16"), *IPV4], "192.0.2.10"),
    "a network of Docker's": ([*link("br-0123456789ab", "172.18.0.1/16"), *IPV4], "192.0.2.10"),
    "a link that is down": ([*link("eth9", "10.1.1.1/24", "down"), *IPV4], "192.0.2.10"),
    "IPv6 and docker0": ([*link("docker0", "172.17.0.1/16"), *IPV6], "2001:db8::10"),
    "no subnet": ([*LAN, "address add 192.0.2.10/32 dev lan", "route add default dev lan"], "192.0.2.10"),
}


def in_network(lines):
    script = "".join(f"ip {line}; " for line in ["link set lo up", *lines])
    return ["unshare", "--net", "sh", "-ec", script + 'exec "$@"', "sh"]


def default_address(daemon, *prefix):
    own_row = ["sh", "-c", 'grep " $YARN_SYSFS_INSTANCE " "$0"', daemon.view("shop") / "members"]
    return run(*prefix, *daemon.command("join", *DB, "--", *own_row)).stdout.split()[4]


@pytest.mark.parametrize("whose", ["the daemon's", "its own"])
@pytest.mark.parametrize("network", NETWORKS)
def test_the_default_address_is_one_that_peers_can_reach(make_daemon, network, whose):
    lines, expected = NETWORKS[network]
    if whose == "its own":
        daemon, prefix = make_daemon(), in_network(lines)
    else:
        daemon = make_daemon(prefix=in_network(lines))
        prefix = ["nsenter", "--net", "--target", daemon.process.pid]
    daemon.cli("app", "add", "shop")
    assert default_address(daemon, *prefix) == expected


def test_the_config_names_the_address_of_the_nodes_own_network_only(make_daemon):
    daemon = make_daemon('ip = "198.51.100.4"')
    daemon.cli("app", "add", "shop")
    assert default_address(daemon) == "198.51.100.4"
    assert default_address(daemon, *in_network(ROUTED)) == "192.0.2.10"
    assert default_address(daemon, *in_network([])) == "-"


def test_members_that_start_together_get_free_ports_of_their_own(daemon, scratch):
    def start(number):
        flags = [
            "--app",
            f"app{number % 2}",
            "--component",
            "db",
            "--port",
            "sql=auto",
            "--port",
            "my-admin=auto",
        ]
        script = (
            f"echo $YARN_SYSFS_PORT_SQL $YARN_SYSFS_PORT_MY_ADMIN >{scratch}/ports{number}; exec sleep 600"
        )
        return stack.enter_context(running(daemon, f"c{number}", *flags, command=["sh", "-c", script]))

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
        rows = table(daemon.view("app0")) + table(daemon.view("app1"))
        ports = [pair.partition("=")[2] for row in rows for pair in row[6].split(",")]
        assert len(set(ports)) == 16
        wait_until(
            lambda: (
                {port for file in scratch.glob("ports*") for port in file.read_text().split()} == set(ports)
            )
        )
        for port in ports:
            socket.create_server(("", int(port))).close()


def test_a_container_does_not_inherit_the_ports_of_the_one_that_started_it(daemon):
    script = "yarn-sysfs run --component web --port http=80 -- env"
    said = daemon.cli(
        "run", *DB, "--port", "sql=auto", "--", "sh", "-c", script, env=environment(daemon)
    ).stdout
    assert [line for line in said.splitlines() if line.startswith("YARN_SYSFS_PORT_")] == [
        "YARN_SYSFS_PORT_HTTP=80"
    ]


@pytest.mark.parametrize(
    "ports", [["a=auto", "a=80"], ["a-b=1", "a_b=2"], ["a b=auto"], ["a=any"], ["a=70000"]]
)
def test_a_bad_port_is_refused(daemon, ports):
    refused = daemon.cli("run", *DB, *(f"--port={port}" for port in ports), "--", "echo", "ran", check=False)
    assert refused.returncode != 0 and not refused.stdout and "port" in refused.stderr


def test_two_live_members_never_have_one_address_and_port(daemon):
    def start(*flags):
        return daemon.cli("run", "--component", "db", "--port", "sql=6379", *flags, "--", "true", check=False)

    with interface("lan"):
        with running(daemon, "first", *DB, "--keep", "--port", "redis=6379"):
            for app in ["shop", "bank"]:
                refused = start("--app", app)
                assert refused.returncode != 0 and "db-0 of shop already has 192.0.2.1:6379" in refused.stderr
            assert start("--app", "shop", "--ip", "192.0.2.2").returncode == 0
        for _ in range(3):
            assert start("--app", "bank").returncode == 0


def test_a_kept_member_comes_back_with_its_index_and_ports(daemon):
    view, flags = daemon.view("shop"), [*DB, "--keep", "--port", "sql=auto"]
    with running(daemon, "a", *flags), running(daemon, "b", *flags):
        before = table(view)
    wait_for_states(view, {"db-0": "STOPPED", "db-1": "STOPPED"})
    assert "db-1" in (view / "hosts").read_text()
    assert daemon.cli("wait", *DB, "--present", "2", "--timeout", "5").stdout == "db-0\ndb-1\n"
    assert daemon.cli("wait", *DB, "--timeout", "0", check=False).returncode == 1
    daemon.kill("agent")
    with running(daemon, "c", *flags, "--index", "1"), running(daemon, "d", *flags):
        assert table(view) == before
    wait_for_states(view, {"db-0": "STOPPED", "db-1": "STOPPED"})
    daemon.cli("member", "remove", "shop", "db-1")
    assert states(view) == {"db-0": "STOPPED"}
    assert "db-1" in daemon.cli("member", "remove", "shop", "db-1", check=False).stderr


def test_inside_a_container_no_command_needs_the_applications_name(daemon):
    daemon.cli("run", *DB, "--keep", "--", "true")
    wait_for_states(daemon.view("shop"), {"db-0": "STOPPED"})
    script = f"""yarn-sysfs member remove db-0; yarn-sysfs app path
        yarn-sysfs address set am node:1; yarn-sysfs address set shop --attempt 2 db node:2
        yarn-sysfs address remove am; yarn-sysfs address list
        echo '{{"name": "mine"}}' | yarn-sysfs publish -; cat {VIEW}/service.json {VIEW}/members"""
    said = daemon.cli("run", "--app", "shop", "--", "sh", "-ec", script, env=environment(daemon)).stdout
    assert said.splitlines() == [VIEW, "db node:2", '{"name": "mine"}']
    assert "address set APP NAME" in daemon.cli("address", "set", "am", "node:1", check=False).stderr


def test_a_documents_ended_instance_does_not_show_as_running(daemon):
    words = ["READY", "STOPPED", "failed", "SUCCEEDED", "UPGRADING"]
    containers = [
        {"component_instance_name": f"db-{index}", "state": word}
        | ({"hostname": f"h{index}"} if index != 2 else {})
        for index, word in enumerate(words)
    ]
    daemon.publish("shop", json.dumps({"components": [{"name": "db", "containers": containers}]}).encode())
    assert list(states(daemon.view("shop")).values()) == ["READY", *["STOPPED"] * 3, "RUNNING_BUT_UNREADY"]
