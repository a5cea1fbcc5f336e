"""The alert rules under promtool, and the dashboard's queries on a real Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest

from rigs import ROOT, run, wait_until
from rigs.aux_services import free_port, program
from rigs.containers import running
from rigs.members import program as unpacked

RULES = ROOT / "packaging/monitoring/alerts.yml"
DASHBOARD = ROOT / "packaging/monitoring/dashboard.json"
SERVICE = 'service="shuffle"'
# For each alert: the minute to look, series that must fire it, and the same with no fault or a brief one.
CASES = {
    "Down": (5, {"up{}": "1 0x9"}, {"up{}": "1x3 0 0 1"}),
    "ServiceDown": (5, {f"service_up{{{SERVICE}}}": "0x9"}, {f"service_up{{{SERVICE}}}": "1x4 0 1"}),
    "StateDiskFailing": (5, {"state_disk_up{}": "1 0x9"}, {"state_disk_up{}": "1x9"}),
    "ViewsStale": (5, {'stale_views{waiting_for="n2"}': "0 3x9"}, {'stale_views{waiting_for="n2"}': "0x4 3"}),
    "ServiceEditFailed": (
        5,
        {f"service_error{{{SERVICE}}}": "1x9", f"service_up{{{SERVICE}}}": "1x9"},
        {f"service_error{{{SERVICE}}}": "1x9", f"service_up{{{SERVICE}}}": "0x9"},
    ),
    "ServiceRestarting": (9, {"service_restarts_total{}": "0+1x9"}, {"service_restarts_total{}": "0 1x9"}),
    "VersionsDiffer": (
        1500,
        {'service_info{version="1"}': "1x1500", 'service_info{version="2"}': "1x1500"},
        {'service_info{version="1"}': "1x600", 'service_info{version="2"}': "1x1500"},
    ),
    "SourceStale": (5, {"source_stale_seconds{}": "0+60x9"}, {"source_stale_seconds{}": "0x3 30 90"}),
    "Crashed": (5, {"process_restarts_total{}": "0 1x9"}, {"process_restarts_total{}": "3x9"}),
    "PublishesFailing": (
        5,
        {'publishes_total{result="failed"}': "0 1x9"},
        {'publishes_total{result="refused"}': "0+1x9"},
    ),
    "LeftDrained": (400, {"draining{}": "1x400"}, {"draining{}": "0x100 1x300"}),
    "Problem": (20, {"problems{}": "2x20"}, {"problems{}": "0x10 1x10"}),
}


def test_each_alert_fires_on_its_fault_and_not_without(scratch):
    assert set(re.findall(r"alert: YarnSysfs(\w+)", RULES.read_text())) == CASES.keys()

    def case(alert, minute, series, fires):
        def named(name):
            prefix = "" if name == "up{}" else "yarn_sysfs_"
            return prefix + name.replace("{", '{job="yarn-sysfs",instance="n1",')

        firing = f'count(ALERTS{{alertname="YarnSysfs{alert}",alertstate="firing"}})'
        expected = [{"labels": "{}", "value": 1}] if fires else []
        return {
            "input_series": [{"series": named(name), "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": firing, "eval_time": f"{minute}m", "exp_samples": expected}],
            "interval": "1m",
        }

    tests = [case(alert, minute, bad, True) for alert, (minute, bad, _) in CASES.items()]
    tests += [case(alert, minute, good, False) for alert, (minute, _, good) in CASES.items()]
    (scratch / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    run(unpacked("promtool"), "check", "rules", RULES)
    assert "SUCCESS" in run(unpacked("promtool"), "test", "rules", scratch / "tests.yml").stdout


@pytest.fixture
def query(fleet):
    """Asks a Prometheus that has the manual's settings, with this test's paths and nodes."""
    nodes = [fleet.add(), fleet.add()]
    (fleet.scratch / "token").write_text(fleet.token("--read-only"))
    config = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1]
    config = config.replace("/usr/share/yarn-sysfs", str(ROOT / "packaging"))
    config = config.replace("/etc/prometheus/yarn-sysfs.token", str(fleet.scratch / "token"))
    config = config.replace("node1", nodes[0].host).replace("node2", nodes[1].host)
    (fleet.scratch / "prometheus.yml").write_text(f"global: {{scrape_interval: 1s}}\n{config}")
    address = f"127.0.0.1:{free_port()}"

    def ask(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with contextlib.suppress(OSError), urllib.request.urlopen(url) as reply:
            return [it for it in json.load(reply)["data"]["result"] if it["value"][1] != "NaN"]
        return []

    with subprocess.Popen(
        [
            unpacked("prometheus"),
            f"--web.listen-address={address}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ],
        cwd=fleet.scratch,
    ) as server:
        try:
            yield ask
        finally:
            server.terminate()


def test_every_panel_and_rule_finds_the_daemons_series(fleet, query):
    a, b = fleet.nodes
    odd = '2 "beta"\\'
    fleet.write(program("files", staged={"version": odd, "hosts": [a.host]}))
    panels = {it["title"]: it["targets"][0]["expr"] for it in json.loads(DASHBOARD.read_text())["panels"]}
    panels = {k: v.replace("$job", "yarn-sysfs").replace("$__rate_interval", "1m") for k, v in panels.items()}

    def is_shown(expression):
        b.daemon.publish("shop", {"port": free_port()})
        return query(expression)

    with running(b.daemon, "web-0", "--app", "shop", "--memory", "64M", "--cpus", "1"):
        for expression in [*panels.values(), *re.findall(r"yarn_sysfs_\w+", RULES.read_text())]:
            wait_until(lambda expression=expression: is_shown(expression), 60, pause=0.2)

    def values(title, label):
        return {it["metric"].get(label): it["value"][1] for it in query(panels[title])}

    wait_until(lambda: values("Nodes that answer", "") == {None: "2"})
    wait_until(
        lambda: values("Nodes where each version of a service is up", "version") == {"1": "1", odd: "1"}
    )
    assert {"__name__", "instance", "job", "service"} == query("yarn_sysfs_service_up")[0]["metric"].keys()
