"""What `hadoop-setup` does to a node's files, beside a process that only looks like a NodeManager."""

import contextlib
import json
import os
import shutil
import subprocess
import tomllib
import xml.etree.ElementTree as xml

import pytest

from rigs import BIN, NOBODY, as_user, fake_yarn, run, wait_until
from rigs.machines import STATE, Machine
from trial_cluster import accounts, site

MAIN = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
CLASS = "yarn.nodemanager.container-executor.class"
LAUNCHER = "yarn.nodemanager.linux-container-executor.path"
SERVICES = "yarn.nodemanager.aux-services"
DEFAULT = "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor"
KEYS = {
    CLASS: site.EXECUTOR,
    f"{SERVICES}.manifest.enabled": "true",
    f"{SERVICES}.manifest": "file:///var/lib/yarn-sysfs-services/relays.json",
    f"{SERVICES}.manifest.reload-ms": "1000",
}
XINCLUDE = 'xmlns:xi="http://www.w3.org/2001/XInclude"'
DROP_IN = "/etc/systemd/system/yarn-sysfs.service.d/hadoop-setup.conf"


def row(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>"


def properties(text):
    return {it.findtext("name"): it.findtext("value") for it in xml.fromstring(text).iter("property")}


class WebServer(fake_yarn.NodeManager):
    """Its manifest is off."""

    def route(self, path):
        return (400, {}) if path.endswith("/auxiliaryservices") else super().route(path)


class Node:
    def __init__(self, directory, cleanup):
        self.dir, self.cleanup, self.machine = directory, cleanup, Machine(cleanup)
        self.machine.install_package()
        self.conf, self.jars = directory / "conf", directory / "share/hadoop/yarn"
        self.java = directory / "jdk/bin/java"
        for made in (self.conf, self.jars, self.java.parent):
            made.mkdir(parents=True)
        (self.jars / "hadoop-yarn-server-nodemanager-3.4.2.jar").touch()
        shutil.copy("/bin/sh", self.java)
        self.web = cleanup.enter_context(contextlib.closing(WebServer("127.0.0.1")))
        self.rows = [
            row("yarn.nodemanager.webapp.address", self.web.address),
            row(SERVICES, "mapreduce_shuffle"),
        ]
        self.rows.append(row("yarn.resourcemanager.webapp.address", "127.0.0.1:2"))
        self.site = self.conf / "yarn-site.xml"
        self.write_site()

    def write_site(self, *rows):
        lines = "".join(f"  {it}\n" for it in [*self.rows, *rows])
        self.site.write_text(f"<configuration {XINCLUDE}>\n{lines}</configuration>\n")

    def start_node_manager(self, *options, uid=accounts.UIDS["yarn"]):
        """As Hadoop's scripts do it, with the class path in the environment."""
        env = {"CLASSPATH": f"{self.conf}:{self.dir}/missing/*:{self.jars}//*", "HADOOP_YARN_HOME": "/usr"}
        command = as_user(uid, self.java, "-c", "echo; read _", *options, MAIN)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.cleanup.enter_context(subprocess.Popen(command, env=os.environ | env, **pipes))
        assert process.stdout.readline()
        return process

    def setup(self, *flags, **options):
        return self.machine.hadoop_setup(self.conf, *flags, **options)

    def files(self):
        return self.machine.files(self.dir)

    def etc(self, name):
        return self.machine.path(f"/etc/yarn-sysfs/{name}")

    def assert_refuses(self, *words):
        before = self.files()
        done = self.setup(check=False)
        assert done.returncode == 1 and all(word in done.stderr for word in words)
        assert self.files() == before


@pytest.fixture
def node(scratch):
    with contextlib.ExitStack() as cleanup:
        yield Node(scratch, cleanup)


def test_it_says_what_it_changes_changes_it_once_and_takes_it_back(node):
    krb5 = node.dir / "our krb5.conf"
    krb5.touch()
    shared = [f"-Djava.security.krb5.conf={krb5}", "-Djava.library.path=/native"]
    first = node.start_node_manager(*shared, "-Dcom.sun.management.jmxremote.port=1", "--add-opens", "a/b=c")
    node.machine.run("yarn-sysfs", "token", "create", "/etc/yarn-sysfs/token")
    before = node.files()
    checked = node.setup("--check", check=False)
    assert checked.returncode == 1 and "would add yarn to the group yarn-sysfs" in checked.stdout
    assert node.files() == before

    said = node.setup().stdout
    assert f"set {CLASS}" in said and "\nrestart the NodeManager" in said and "no supervised recovery" in said
    assert KEYS.items() <= properties(node.site.read_text()).items()
    config = tomllib.loads(node.etc("config.toml").read_text())
    assert (config["hadoop_conf"], config["listen"]) == (str(node.conf), "0.0.0.0:8051")
    assert config["aux_services"] == {
        "manifest": "/etc/yarn-sysfs/aux-services.json",
        "user": "yarn",
        "java": str(node.java),
        "java_classpath": ["/usr/share/yarn-sysfs/yarn-sysfs-hadoop.jar", f"{node.jars}/*"],
        "java_options": [*shared, "--add-opens=a/b=c"],
    }
    assert f'User=yarn\nEnvironment="KRB5_CONFIG={krb5}"\n' in node.machine.path(DROP_IN).read_text()
    assert (node.jars / "yarn-sysfs-hadoop.jar").exists()

    def waits():
        return "NodeManager still runs this service" in json.dumps(node.machine.status()["aux_services"])

    wait_until(waits)
    after, processes = node.files(), node.machine.status()["processes"]
    for flags in ([], ["--check"]):
        said = node.setup(*flags).stdout
        assert "nothing to change" in said and "restart the NodeManager" in said
    first.communicate()
    assert "nothing to change\nstart the NodeManager" in node.setup().stdout
    assert node.files() == after
    assert [it["pid"] for it in node.machine.status()["processes"]] == [it["pid"] for it in processes]

    node.setup("--undo")
    assert node.files() == before
    node.machine.assert_nothing_is_left()
    assert "nothing to undo" in node.setup("--undo").stdout
    node.start_node_manager()
    node.setup()
    wait_until(waits)


def test_a_site_file_keeps_its_form_however_it_was_saved(node):
    node.start_node_manager()
    rows = "\n\t".join(node.rows)
    text = (
        "<?xml version='1.0' encoding='{}'?>\n<!-- Zoë's </configuration> -->\n<configuration>\n"
        f"\t<!-- {row(CLASS, 'old')} -->\n\t{row(CLASS, 'overridden')}\n\t{rows}\n"
        f"\t<property>\n\t\t<name> {CLASS} </name>\n\t\t<value>\n{DEFAULT} </value>\n"
        "\t\t<final>true</final>\n\t</property>\n</configuration>\n<!-- end -->"
    )
    added = "".join(
        f"\t<property>\n\t\t<name>{key}</name>\n\t\t<value>{KEYS[key]}</value>\n\t</property>\n"
        for key in list(KEYS)[1:]
    )
    edited = text.replace(f"\n{DEFAULT} ", site.EXECUTOR).replace(
        "</configuration>\n", f"{added}</configuration>\n"
    )
    node.site.unlink()
    real = node.dir / "elsewhere.xml"
    node.site.symlink_to(real)
    real.touch()
    accounts.give(real, "yarn", 0o640)
    for declared, codec, newline in [
        ("UTF-8", "utf-8-sig", "\r\n"),
        ("UTF-16", "utf-16", "\n"),
        ("ISO-8859-1",) * 2 + ("\n",),
    ]:
        real.write_text(text.format(declared), codec, newline=newline)
        before = node.files()
        node.setup()
        assert real.read_bytes() == edited.format(declared).replace("\n", newline).encode(codec)
        assert node.site.is_symlink() and (real.stat().st_uid, real.stat().st_mode & 0o777) == (951, 0o640)
        node.setup("--undo")
        assert node.files() == before


def test_undo_keeps_what_the_operator_has_changed_since(node):
    node.start_node_manager()
    (node.conf / "more.xml").write_text(f"<configuration>{row(CLASS, DEFAULT)}</configuration>")
    node.write_site('<xi:include href="more.xml"/>', row(f"{SERVICES}.manifest.enabled", "false"))
    config, manifest = node.etc("config.toml"), node.etc("aux-services.json")
    config.write_text(config.read_text(), "utf-8-sig", newline="\r\n")
    edits = {
        node.site: ("  <xi:include", f"  <!-- mine -->\n  {row('a', 'b')}\n  <xi:include"),
        config: ("[resources]", "# mine\r\n[resources]"),
        manifest: ('"version": "1",\n', '"version": "2",\n'),
    }

    def edited(file):
        old, new = map(str.encode, edits[file])
        assert old in file.read_bytes()
        return file.read_bytes().replace(old, new)

    expected = {file: edited(file) for file in edits}
    node.setup()
    for file in edits:
        file.write_bytes(edited(file))
    assert "nothing to change" in node.setup().stdout
    node.site.write_text(node.site.read_text().replace(">1000<", ">500<"))
    assert "nothing to change" in node.setup().stdout
    node.setup("--undo")
    own = f"  {row(f'{SERVICES}.manifest.reload-ms', 500)}\n</configuration>"
    expected[node.site] = expected[node.site].replace(b"</configuration>", own.encode())
    assert {file: file.read_bytes() for file in edits} == expected


def test_what_cannot_work_is_refused_before_any_change(node):
    node.assert_refuses("no NodeManager runs with", "`yarn --config")
    impostor = node.start_node_manager(uid=NOBODY)
    node.assert_refuses(f"process {impostor.pid}", "no system account")
    node.start_node_manager()

    node.write_site(row(CLASS, "com.example.Executor"))
    node.assert_refuses("yarn-site.xml:5", "com.example.Executor", "can replace only")
    final = row(CLASS, DEFAULT, "<final>true</final>")
    (node.conf / "more.xml").write_text(f"<configuration>\n{final}</configuration>")
    node.write_site('<xi:include href="more.xml"/>')
    node.assert_refuses("more.xml:2", "final", site.EXECUTOR)
    node.write_site(row("yarn.admin.acl", "amy"))
    node.assert_refuses("yarn.admin.acl", "add yarn")
    node.write_site(row(CLASS, site.STOCK_LINUX_EXECUTOR))
    node.assert_refuses("/usr/bin/container-executor")
    node.write_site(row(CLASS, site.STOCK_LINUX_EXECUTOR), row(LAUNCHER, "/usr/bin/gpasswd"))
    node.assert_refuses("is not named container-executor")
    node.write_site("<property>")
    node.assert_refuses("yarn-site.xml:6", "malformed XML")
    node.write_site()
    node.etc("aux-services.json").write_text('{"services": [\n{},]}')
    node.assert_refuses("aux-services.json", "line 2")


def test_a_failure_half_way_leaves_the_node_manager_alone_and_either_way_out_works(node):
    node.start_node_manager()
    before, text = node.files(), node.site.read_text()
    refuses = node.machine.path(f"{STATE}/refuses")

    def fail():
        refuses.write_text("start yarn-sysfs.service\n")
        done = node.setup(check=False)
        assert done.returncode == 1 and "unfinished" in done.stderr and "Job failed" in done.stderr
        assert node.site.read_text() == text and node.setup("--check", check=False).returncode == 1

    fail()
    node.setup("--undo")
    assert node.files() == before
    node.machine.assert_nothing_is_left()
    fail()
    refuses.unlink()
    node.setup()
    assert "nothing to change" in node.setup("--check").stdout
    node.setup("--undo")
    assert node.files() == before


def test_before_the_node_managers_first_start_the_yarn_command_tells(node):
    command = node.machine.path("/usr/bin/yarn")
    command.write_text(
        f'#!/bin/sh\n[ "$(id -un) $1 $2" = "yarn --config {node.conf}" ] || exit 1\n'
        f"[ $3 = classpath ] && echo '{node.conf}:{node.jars}/*' || echo \"JAVA_HOME='{node.dir}/jdk/'\"\n"
    )
    command.chmod(0o755)
    assert "\nstart the NodeManager" in node.setup().stdout
    node.start_node_manager()
    said = node.setup().stdout
    assert "nothing to change" in said and "restart" not in said


def test_a_managers_directory_is_not_edited_and_keeps_the_jar_while_it_needs_it(node):
    node.conf = node.conf.rename(node.dir / "7-yarn-NODEMANAGER")
    node.site = node.conf / "yarn-site.xml"
    node.start_node_manager()
    text, jar = node.site.read_text(), node.jars / "yarn-sysfs-hadoop.jar"
    assert row(CLASS, site.EXECUTOR) in node.setup().stdout and node.site.read_text() == text

    node.write_site(*(row(*key) for key in KEYS.items()))
    assert "the jar stays" in node.setup("--undo").stdout
    assert jar.exists()
    node.machine.assert_nothing_is_left()
    node.write_site()
    node.setup("--undo")
    assert not jar.exists()


@pytest.mark.parametrize(
    "keys, expected",
    [
        ({}, KEYS),
        ({CLASS: f" {site.STOCK_LINUX_EXECUTOR}\n"}, KEYS | {CLASS: site.LINUX_EXECUTOR}),
        (KEYS, KEYS),
        (KEYS | {f"{SERVICES}.manifest": "hdfs:///own.json"}, {CLASS: site.EXECUTOR}),
    ],
)
def test_print_needs_neither_root_nor_the_package(scratch, public_bin, keys, expected):
    conf = fake_yarn.write_site(scratch / "conf", keys)
    printed = run(*as_user(NOBODY, public_bin, "hadoop-setup", "--hadoop-conf", conf, "--print")).stdout
    assert properties(f"<c>{printed}</c>") == expected
    assert run(BIN, "hadoop-setup", "--hadoop-conf", conf, "--print", "--undo", check=False).returncode == 2
