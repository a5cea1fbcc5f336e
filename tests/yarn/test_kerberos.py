"""Logging in to a real KDC, and what `status` and `doctor` say when that fails."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from rigs import BIN, NOBODY, as_user, content_of, fake_yarn, run, wait_until
from rigs.fake_yarn import app_id, container_id, write_site
from rigs.kerberos import REALM, Gate, Kdc
from rigs.operating import findings

YARN = f"yarn/node1@{REALM}"
HTTP = "HTTP/127.0.0.1"
FAST = "log.level = 'debug'\n[yarn]\npoll_interval = 0.05\ncontainer_user = 'root'\n"


class Site:
    """A NodeManager and a ResourceManager that demand tickets, with one application."""

    def __init__(self, directory, cleanup):
        self.dir, self.kdc = directory, Kdc(directory)
        cleanup.callback(self.kdc.stop)
        self.keytab, self.http_keytab = directory / "yarn.keytab", directory / "http.keytab"
        for principal, keytab in [(YARN, self.keytab), (HTTP, self.http_keytab)]:
            self.kdc.admin("addprinc", "-randkey", principal)
            self.kdc.new_key(principal, keytab)
        self.kdc.start()
        self.nm, self.rm = fake_yarn.NodeManager("127.0.0.1"), fake_yarn.ResourceManager()
        self.gates = [Gate(server.route, self.http_keytab) for server in (self.nm, self.rm)]
        for server in (self.nm, self.rm, *self.gates):
            cleanup.callback(server.close)
        self.env = {"KRB5_CONFIG": str(self.kdc.config), "KRB5CCNAME": f"FILE:{directory}/tickets"}
        self.conf = self.write({})
        self.run(1)

    def write(self, changes):
        properties = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.authentication.type": "kerberos",
            "yarn.nodemanager.principal": f"yarn/_HOST@{REALM}",
            "yarn.nodemanager.keytab": self.keytab,
            "yarn.nodemanager.webapp.address": self.gates[0].address,
            "yarn.resourcemanager.webapp.address": self.gates[1].address,
        }
        return write_site(self.dir / "conf", properties | changes)

    def run(self, number, **report):
        self.rm.run(number, self.nm, **report)
        self.nm.run(number, container_id(number))

    def expire_cookies(self):
        for gate in self.gates:
            gate.cookies.clear()

    def doctor(self, yarn_table="", prefix=(), binary=BIN):
        config = self.dir / "config.toml"
        config.write_text(f"hadoop_conf = '{self.conf}'\n[yarn]\n{yarn_table}")
        env = ["env", *(f"{name}={value}" for name, value in self.env.items())]
        return findings([*prefix, *env, binary, "doctor", "--dir", self.dir / "none", "--config", config])


@pytest.fixture
def site(scratch):
    with contextlib.ExitStack() as cleanup:
        yield Site(scratch, cleanup)


@pytest.fixture
def start(site, make_daemon):
    return lambda more="", **options: make_daemon(
        FAST + more, ["--hadoop-conf", site.conf], env=site.env, **options
    )


def source(daemon, name="node_manager"):
    return next(each for each in daemon.status()["yarn"]["sources"] if each["name"] == name)


def wait_for_error(daemon, words, name="node_manager"):
    wait_until(lambda: words in (source(daemon, name)["error"] or ""))


def wait_for_master(daemon, number):
    wait_until(lambda: content_of(daemon.view(app_id(number)) / "addresses/am") == "127.0.0.1:7000\n", 60)


def files(daemon):
    return {path: path.read_bytes() for path in (daemon.dir / "fs/apps").rglob("*") if path.is_file()}


def assert_keeps_secrets(site, daemon):
    said = daemon.log() + json.dumps(daemon.status()) + json.dumps(daemon.api("GET", "/v1/checks").body)
    secrets = [secret for gate in site.gates for secret in gate.secrets]
    assert secrets and not [secret for secret in secrets if secret in said]


def assert_says(found, name, finding, fix, verdict="failed"):
    checks = [check for check in found.get(name, []) if check["verdict"] == verdict]
    assert any(finding in it["finding"] and fix in (it["fix"] or "") for it in checks), json.dumps(
        found, indent=1
    )


def test_one_login_serves_every_poll(site, start):
    daemon = start()
    wait_for_master(daemon, 1)
    asked = site.kdc.requests()
    wait_until(lambda: len(site.gates[0].queries) > 20)
    assert [gate.logins for gate in site.gates] == [[YARN], [YARN]]

    site.expire_cookies()
    wait_until(lambda: len(site.gates[0].logins) == 2)
    assert site.kdc.requests() == asked == 2
    assert "keeping the last known files" not in daemon.log()
    assert not (site.dir / "tickets").exists()
    assert_keeps_secrets(site, daemon)


def test_expiry_rotation_and_an_outage_change_no_file(site, start):
    site.kdc.admin("modprinc", "-maxlife", "3s", YARN)
    daemon = start()
    wait_for_master(daemon, 1)
    before = files(daemon)

    site.kdc.new_key(YARN, site.keytab)
    logins = site.kdc.requests("AS_REQ")
    wait_until(lambda: site.expire_cookies() or site.kdc.requests("AS_REQ") >= logins + 2, pause=0.2)
    wait_until(lambda: source(daemon)["ok"])

    site.kdc.stop()
    wait_until(
        lambda: site.expire_cookies() or "cannot reach a KDC" in (source(daemon)["error"] or ""), pause=0.2
    )
    site.run(2)
    assert files(daemon) == before

    site.kdc.start()
    wait_for_master(daemon, 2)
    assert before.items() <= files(daemon).items()


def test_a_kdc_that_hangs_holds_up_nothing_else(site, start):
    site.kdc.process.send_signal(signal.SIGSTOP)
    daemon = start("request_timeout = 0.5")
    wait_for_error(daemon, "none answered in")
    daemon.publish("other", {"name": "other"})
    assert (daemon.view("other") / "service.json").exists()
    site.kdc.process.send_signal(signal.SIGCONT)
    wait_for_master(daemon, 1)


def test_a_refused_ticket_is_replaced_and_does_not_flood_the_kdc(site, start):
    daemon = start()
    wait_for_master(daemon, 1)
    site.kdc.new_key(HTTP, site.dir / "not-yet.keytab")
    old, site.gates[0].keytab = site.http_keytab, site.keytab
    site.expire_cookies()
    wait_for_error(daemon, "did not accept the ticket: Checksum failed")
    polls, asked = source(daemon)["requests"], site.kdc.requests()
    wait_until(lambda: source(daemon)["requests"] > polls + 30)
    assert site.kdc.requests() - asked < 15
    assert_keeps_secrets(site, daemon)

    shutil.copy(site.dir / "not-yet.keytab", old)
    site.gates[0].keytab = old
    wait_until(lambda: source(daemon)["ok"], 60)


def test_config_keys_override_the_site_files(site, start):
    site.kdc.admin("addprinc", "-randkey", "sysfs/node1")
    site.kdc.new_key("sysfs/node1", site.dir / "own.keytab")
    wait_for_master(start(f"principal = 'sysfs/_HOST'\nkeytab = '{site.dir}/own.keytab'"), 1)
    assert site.gates[0].logins == [f"sysfs/node1@{REALM}"]


def test_a_relative_keytab_is_beside_the_site_files(site):
    site.write({"yarn.nodemanager.keytab": "yarn.keytab"})
    assert_says(site.doctor(), "kerberos", f"cannot read the keytab {site.conf}/yarn.keytab", "")
    site.keytab.rename(site.conf / "yarn.keytab")
    assert_says(site.doctor(), "kerberos", f"logged in as {YARN}", "", "ok")


@pytest.mark.parametrize(
    "file, text",
    [
        (
            "hadoop-env.sh",
            'export HADOOP_OPTS="$HADOOP_OPTS -Djava.security.krb5.conf=CONFIG" # the site\'s\r\n',
        ),
        (
            "yarn-env.sh",
            "#A=-Djava.security.krb5.conf=/etc/hosts\nB=-Djava.security.krb5.conf=${HADOOP_CONF_DIR}/k",
        ),
        ("krb5.conf", "include CONFIG\n"),
    ],
)
def test_the_kerberos_configuration_is_the_node_managers(site, start, file, text):
    del site.env["KRB5_CONFIG"]
    shutil.copy(site.kdc.config, site.conf / "k")
    (site.conf / file).write_text(text.replace("CONFIG", str(site.kdc.config)))
    assert_says(site.doctor(), "kerberos", f"logged in as {YARN}", "", "ok")
    wait_for_master(start(), 1)


def test_clouderas_newest_directory_is_followed_though_it_cannot_be_listed(site, make_daemon):
    processes = site.dir / "process"
    processes.mkdir()
    os.chown(processes, NOBODY, NOBODY)
    processes.chmod(0o751)
    # Root without these capabilities is let in, and lists nothing, like the NodeManager's user.
    blind = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    site.write({"yarn.nodemanager.keytab": "yarn.keytab"})

    def start_role(number):
        site.kdc.new_key(YARN, site.conf / "yarn.keytab")
        return shutil.copytree(site.conf, processes / f"{number}-yarn-NODEMANAGER")

    first = start_role(99)
    shutil.copytree(site.conf, processes / "5000-yarn-RESOURCEMANAGER")
    daemon = make_daemon(FAST, ["--hadoop-conf", first], env=site.env, prefix=blind)
    wait_for_master(daemon, 1)
    second = start_role(1200)
    shutil.rmtree(first)

    def finds(directory):
        checks = daemon.api("GET", "/v1/checks").body["checks"]
        return any(f"from {directory}/yarn.keytab" in check["finding"] for check in checks)

    wait_until(lambda: "has a new directory" in daemon.log() and finds(second))
    site.expire_cookies()
    site.run(2)
    wait_for_master(daemon, 2)
    site.conf = first
    assert_says(site.doctor(), "kerberos", f"from {second}/yarn.keytab", "", "ok")


def test_single_sign_on_takes_the_daemon_for_no_browser(site, start):
    wait_for_master(start(), 1)
    assert site.gates[0].agents and all("curl" in agent for agent in site.gates[0].agents)


def test_a_server_that_dns_renames_is_also_asked_for_as_written(site):
    hosts = site.dir / "hosts"
    hosts.write_text("127.0.0.1 box.trial.test rm.trial.test\n")
    renamed = ["unshare", "--mount", "sh", "-ec", f'mount --bind {hosts} /etc/hosts; exec "$@"', "sh"]
    settings = site.kdc.config.read_text().splitlines(keepends=True)
    site.kdc.config.write_text(
        "".join(it for it in settings if "rdns" not in it and "canonicalize" not in it)
    )
    address = site.gates[1].address.replace("127.0.0.1", "rm.trial.test")
    site.write({"yarn.resourcemanager.webapp.address": address})
    found = site.doctor(prefix=renamed)
    (finding,) = [check["finding"] for check in found["yarn"] if "ResourceManager" in check["finding"]]
    assert "HTTP/rm.trial.test" in finding and "HTTP/box.trial.test" in finding

    site.kdc.admin("addprinc", "-randkey", "HTTP/rm.trial.test")
    site.kdc.new_key("HTTP/rm.trial.test", site.http_keytab)
    assert_says(site.doctor(prefix=renamed), "yarn", "the ResourceManager answers", "", "ok")


def test_a_ticket_from_kinit_stands_in_for_a_default_keytab_only(site):
    run("kinit", "-k", "-t", site.keytab, YARN, env=os.environ | site.env)
    site.keytab.unlink()
    assert_says(site.doctor(), "kerberos", "default credentials", "", "ok")
    assert_says(site.doctor(f"keytab = '{site.keytab}'"), "kerberos", "No such file", "put the keytab there")


def test_the_daemon_starts_with_no_kerberos_library(site, start):
    library = Path(next(Path("/usr/lib").glob("*/libgssapi_krb5.so.2"))).resolve()
    hide = ["unshare", "--mount", "sh", "-ec", f'mount --bind /dev/null {library}; exec "$@"', "sh"]
    daemon = start(prefix=hide)
    wait_for_error(daemon, "cannot load MIT Kerberos")
    assert_says(site.doctor(prefix=hide), "kerberos", "libgssapi_krb5.so.2", "install libgssapi-krb5-2")


def test_doctor_explains_each_fault_of_a_keytab(site, public_bin):
    assert_says(site.doctor(), "kerberos", f"logged in as {YARN} from {site.keytab}", "", "ok")
    unreadable = site.doctor(prefix=as_user(NOBODY), binary=public_bin)
    assert_says(unreadable, "kerberos", "Permission denied", "run the daemon as the NodeManager's user")
    assert_says(unreadable, "yarn", f"cannot read the keytab {site.keytab}", "run the daemon as")
    assert_says(site.doctor(f"keytab = '{site.kdc.config}'"), "kerberos", "is not a keytab", "put the keytab")
    assert_says(site.doctor("principal = 'nm/_HOST'"), "kerberos", f"it holds {YARN}", "set principal")

    site.kdc.admin("change_password", "-randkey", YARN)
    assert_says(site.doctor(), "kerberos", "has another key", "export the principal's current key")
    site.kdc.admin("modprinc", "+requires_preauth", YARN)
    assert_says(site.doctor(), "kerberos", "has another key", "export the principal's current key")
    site.kdc.admin("modprinc", "-allow_tix", YARN)
    assert_says(site.doctor(), "kerberos", "locked out", "unlock")
    site.kdc.admin("delprinc", "-force", YARN)
    assert_says(site.doctor(), "kerberos", f"does not know the principal {YARN}", "create the principal")
    site.keytab.unlink()
    assert_says(site.doctor(), "kerberos", "No such file", "put the keytab there")


def test_doctor_explains_each_fault_of_the_kdc(site):
    site.kdc.admin("delprinc", "-force", HTTP)
    assert_says(site.doctor(), "yarn", f"does not know the server's principal {HTTP}", "name the server")
    site.kdc.stop()
    assert_says(site.doctor(), "kerberos", "cannot reach a KDC", "start the KDC")

    site.kdc.start(clock="+1h")
    assert_says(site.doctor(), "kerberos", "s ahead of this machine's", "NTP")
    settings = site.kdc.config.read_text()
    site.kdc.config.write_text(settings.replace("[libdefaults]", "[libdefaults]\nkdc_timesync = 0"))
    assert_says(site.doctor(), "kerberos", "clock is too far", "NTP")
    site.kdc.config.write_text(settings.partition("[realms]")[0])
    assert_says(site.doctor(), "kerberos", "krb5.conf does not lead to a KDC", "realm")


def test_a_report_with_its_master_hidden_is_a_problem(site, start):
    site.write({"yarn.acl.enable": "true", "yarn.admin.acl": "others"})
    site.run(1, startedTime=0, amContainerLogs=None, amRPCAddress=None, masterNodeId=None)
    daemon = start()
    wait_for_error(daemon, f"hides the master of {app_id(1)} from yarn", "resource_manager")
    assert_says(site.doctor(), "rights", "yarn is not in yarn.admin.acl", "add yarn to yarn.admin.acl")
    site.run(1)
    wait_for_master(daemon, 1)
    assert source(daemon, "resource_manager")["error"] is None


@pytest.mark.parametrize(
    "key", ["yarn.webapp.filter-entity-list-by-user", "yarn.resourcemanager.display.per-user-apps"]
)
def test_a_filtered_list_is_a_problem_and_removes_no_view(site, start, key):
    plain = {"yarn.nodemanager.webapp.address": site.nm.address, "hadoop.http.authentication.type": "simple"}
    site.write(plain | {key: "true", "yarn.acl.enable": "true", "yarn.admin.acl": "yarn"})
    daemon = start()
    wait_for_master(daemon, 1)
    site.nm.hidden = True
    site.nm.paths.clear()
    wait_until(lambda: site.nm.paths.count("/ws/v1/node/apps") > 3)
    assert daemon.view(app_id(1)).exists()
    assert "root is not in yarn.admin.acl" in daemon.cli("status", check=False).stdout
    assert_says(site.doctor(), "rights", "they get no view", "set user in [yarn]")
    assert_says(site.doctor("user = 'yarn'"), "rights", "yarn is an admin", "", "ok")
