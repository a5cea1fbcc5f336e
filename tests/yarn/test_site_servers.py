"""Whatever site files start a NodeManager start the daemon, and lead it to the same servers."""

import contextlib
import functools
import http.server
import select
import socket
import threading
import zipfile

import pytest

from rigs import BIN, ROOT, require_programs, run
from rigs.operating import findings, silent_yarn
from trial_cluster import jars, layout

pytestmark = pytest.mark.hadoop

NM, RM = "yarn.nodemanager", "yarn.resourcemanager"
PORTS = [9, 8042, 8044, 8088, 8090]
TLS_HANDSHAKE = b"\x16"
XI = "xmlns:xi='http://www.w3.org/2001/XInclude'"
# Each form of XML has to bring this one property out.
NAME, VALUE = f"{RM}.hostname", "127.0.0.77"
PROPERTY = f"<property><name>{NAME}</name><value>{VALUE}</value></property>"
BY_ENTITY = f"<property name='{NAME}' value='&rm;'/>"
OTHER = f"<property name='{NAME}' value='127.0.0.99'/>"


def site(body, prolog=""):
    return f"{prolog}<configuration {XI}>\n{body}\n</configuration>\n"


def declared(label, codec, comment="é"):
    return site(f"<!-- {comment} -->{PROPERTY}", f"<?xml version='1.0' encoding='{label}'?>\n").encode(codec)


def with_fallback(href):
    return site(f"<xi:include href='{href}'><xi:fallback>{PROPERTY}</xi:fallback></xi:include>")


def keys(properties):
    return site("".join(f"<property name='{name}' value='{value}'/>" for name, value in properties.items()))


def xml_forms(served):
    """Each is yarn-site.xml, or a directory's files by name. DIR stands for that directory."""
    part, entities = {"part.xml": site(PROPERTY)}, {"site.dtd": f"<!ENTITY rm '{VALUE}'>"}

    def main(text):
        return {"yarn-site.xml": text}

    return {
        "byte order mark": ("\ufeff" + site(PROPERTY)).encode(),
        "CRLF": site(PROPERTY).replace("><", ">\r\n<"),
        "UTF-16": declared("UTF-16", "utf-16"),
        "UTF-16 with no mark": declared("UTF-16BE", "utf-16-be"),
        "Latin-1": declared("ISO-8859-1", "latin-1"),
        "Windows": declared("windows-1252", "cp1252", "€"),
        "Shift_JIS": declared("Shift_JIS", "shift_jis", "設定"),
        "GBK": declared("GBK", "gbk", "配置"),
        "KOI8-R": declared("KOI8-R", "koi8-r", "узел"),
        "a Java name for an encoding": declared("Cp850", "cp850"),
        "XML 1.1": site(PROPERTY, "<?xml version='1.1' standalone='yes'?>"),
        "a style sheet": site(PROPERTY, "<?xml-stylesheet type='text/xsl' href='configuration.xsl'?>"),
        "another root": f"<conf>{PROPERTY}</conf>",
        "a default namespace": f"<configuration xmlns='urn:x'>{PROPERTY}</configuration>",
        "a prefix": "<h:configuration xmlns:h='urn:x'><h:property>"
        f"<h:name>{NAME}</h:name><h:value>{VALUE}</h:value></h:property></h:configuration>",
        "unknown elements": site(
            f"<group>{PROPERTY}</group><property><description>x</description></property>"
        ),
        "an entity": site(BY_ENTITY, f"<!DOCTYPE configuration [<!ENTITY rm '{VALUE}'>]>"),
        "an entity with markup": site("&all;", f"<!DOCTYPE configuration [<!ENTITY all '{PROPERTY}'>]>"),
        "an external entity": {"part.ent": PROPERTY}
        | main(site("&all;", "<!DOCTYPE configuration [<!ENTITY all SYSTEM 'part.ent'>]>")),
        "references in an external entity": {
            "part.ent": BY_ENTITY.replace(NAME, "a") + PROPERTY.replace(VALUE, "&#36;{a}")
        }
        | main(site("&all;", f"<!DOCTYPE c [<!ENTITY all SYSTEM 'part.ent'><!ENTITY rm '{VALUE}'>]>")),
        "an external DTD": entities | main(site(BY_ENTITY, "<!DOCTYPE configuration SYSTEM 'site.dtd'>")),
        "a parameter entity": entities
        | main(site(BY_ENTITY, "<!DOCTYPE configuration [<!ENTITY % more SYSTEM 'site.dtd'> %more;]>")),
        "a conditional section": {
            "site.dtd": f"<![IGNORE[<!ENTITY rm 'x'>]]><![INCLUDE[<!ENTITY rm '{VALUE}'>]]>"
        }
        | main(site(BY_ENTITY, "<!DOCTYPE configuration SYSTEM 'site.dtd'>")),
        "an attribute's default": site(
            f"<property name='{NAME}'/>",
            f"<!DOCTYPE configuration [<!ATTLIST property value CDATA '{VALUE}'>]>",
        ),
        "an include": part | main(site("<xi:include href='part.xml'/>")),
        "an include by path": part | main(site("<xi:include href='DIR/part.xml'/>")),
        "an include by file URL": part | main(site("<xi:include href='file://DIR/part.xml'/>")),
        "an include from a server": site(f"<xi:include href='{served}/part.xml'/>"),
        "an include from a jar": site("<xi:include href='jar:file:DIR/../part.jar!/part.xml'/>"),
        "a server that is down": with_fallback("http://127.0.0.1:1/part.xml"),
        "an unknown scheme": with_fallback("hdfs://127.0.0.1:1/part.xml"),
        "an unused fallback": part
        | main(site(f"<xi:include href='part.xml'><xi:fallback>{OTHER}</xi:fallback></xi:include>")),
        "an empty fallback": site(f"{PROPERTY}<xi:include href='absent.xml'><xi:fallback/></xi:include>"),
        "final in core-site.xml": {
            "core-site.xml": site(PROPERTY.replace("</value>", "</value><final>true</final>"))
        }
        | main(site(OTHER)),
        "a broken hdfs-site.xml": {"hdfs-site.xml": "<configuration>"} | main(site(PROPERTY)),
        "words that Hadoop takes for the default": keys(
            {NAME: VALUE, f"{NM}.pmem-check-enabled": "yes", f"{NM}.resource.disk.enabled": "on"}
        ),
        "keys that only LinuxContainerExecutor reads": keys(
            {
                NAME: VALUE,
                f"{NM}.resource.memory.cgroups.swappiness": 101,
                f"{NM}.linux-container-executor.cgroups.hierarchy": "/",
                f"{NM}.resource.network.outbound-bandwidth-mbit": "fast",
            }
        ),
    }


HA = {f"{RM}.ha.enabled": "true", f"{RM}.ha.rm-ids": "a, b"}
HOSTS = {f"{RM}.hostname.a": "127.0.0.71", f"{RM}.hostname.b": "127.0.0.72"}
HTTPS = {"yarn.http.policy": "HTTPS_ONLY", f"{NM}.webapp.https.address": "127.0.0.5:8044"}
NAMINGS = {
    "a web address": {f"{RM}.webapp.address": "127.0.0.70:9"},
    "a tracker address alone": {f"{RM}.resource-tracker.address": "127.0.0.70:8031"},
    "a wildcard web address": {f"{RM}.webapp.address": "0.0.0.0:9", NAME: VALUE},
    "a wildcard beside a tracker": {
        f"{RM}.webapp.address": "0.0.0.0:9",
        f"{RM}.resource-tracker.address": "127.0.0.70:8031",
    },
    "a variable": {"master": VALUE, NAME: "${master}", f"{RM}.webapp.address": f"${{{NAME}}}:9"},
    "spaces": {NAME: VALUE, f"{RM}.webapp.address": " 127.0.0.70:9 "},
    "HTTPS": HTTPS | {NAME: VALUE},
    "HTTPS with an address": HTTPS | {f"{RM}.webapp.https.address": "127.0.0.70:9"},
    "both protocols": {"yarn.http.policy": "HTTP_AND_HTTPS", NAME: VALUE},
    "a NodeManager's host name": {NAME: VALUE, f"{NM}.hostname": "127.0.0.5"},
    "a NodeManager's web address": {NAME: VALUE, f"{NM}.webapp.address": "127.0.0.5:9"},
    "a bind host": {NAME: VALUE, f"{NM}.webapp.address": "127.0.0.5:9", f"{NM}.bind-host": "127.0.0.6"},
    "high availability": HA | HOSTS,
    "high availability with web addresses": HA | HOSTS | {f"{RM}.webapp.address.b": "127.0.0.73:9"},
    "high availability over HTTPS": HA | HOSTS | HTTPS,
    "high availability that is off": HA | HOSTS | {f"{RM}.ha.enabled": "no", NAME: VALUE},
}


@pytest.fixture
def served(scratch):
    (scratch / "part.xml").write_text(site(PROPERTY))
    with zipfile.ZipFile(scratch / "part.jar", "w") as jar:
        jar.write(scratch / "part.xml", "part.xml")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=scratch)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_sites(scratch, cases):
    directories = {}
    for number, (name, files) in enumerate(cases.items()):
        directory = directories[name] = scratch / f"site{number}"
        directory.mkdir()
        for file, content in (files if isinstance(files, dict) else {"yarn-site.xml": files}).items():
            is_text = isinstance(content, str)
            (directory / file).write_bytes(
                content.replace("DIR", str(directory)).encode() if is_text else content
            )
    return directories


def hadoops_servers(directories):
    require_programs("java", "mvn")
    classpath = f"{jars.hadoop_jars(layout.HADOOP_VERSION)}/*"
    printed = run("java", "-cp", classpath, ROOT / "tests/java/PrintSites.java", *directories.values()).stdout
    lines = printed.replace("//0.0.0.0:", "//127.0.0.1:").splitlines()
    return {name: set(line.split()) for name, line in zip(directories, lines, strict=True)}


def our_servers(make_daemon, directory, count):
    """The first `count` servers that a daemon calls. Every loopback address takes the call, and hangs up."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("", port))) for port in PORTS]
        daemon = make_daemon("[yarn]\npoll_interval = 0.1", ["--hadoop-conf", directory])
        called = set()
        # A bound on the calls, since a daemon that has too few servers goes on calling those.
        for _ in range(12):
            if len(called) == count or not (ready := select.select(listeners, [], [], 30)[0]):
                break
            with ready[-1].accept()[0] as call:
                scheme = "https" if call.recv(1) == TLS_HANDSHAKE else "http"
                called.add("{}://{}:{}".format(scheme, *call.getsockname()))
        daemon.stop()
    return called


def assert_same_servers(make_daemon, directories, expected):
    found = {name: our_servers(make_daemon, it, len(expected[name])) for name, it in directories.items()}
    assert found == expected


def test_every_form_of_xml(scratch, served, make_daemon):
    directories = write_sites(scratch, xml_forms(served))
    expected = dict.fromkeys(directories, {"http://127.0.0.1:8042", f"http://{VALUE}:8088"})
    assert hadoops_servers(directories) == expected
    assert_same_servers(make_daemon, directories, expected)


def test_every_way_of_naming_a_server(scratch, make_daemon):
    cases = {name: keys(properties) for name, properties in NAMINGS.items()}
    # Hadoop reads yarn-default.xml after core-site.xml. It has a value for some keys, and none for others.
    cases["a key with a default in core-site.xml"] = {"core-site.xml": site(PROPERTY)}
    cases["a key with no default in core-site.xml"] = {
        "core-site.xml": keys(HOSTS | {f"{RM}.ha.rm-ids": "a,b"}),
        "yarn-site.xml": keys({f"{RM}.ha.enabled": "true"}),
    }
    directories = write_sites(scratch, cases)
    assert_same_servers(make_daemon, directories, hadoops_servers(directories))


def test_a_value_that_is_passed_over_is_reported(scratch, make_daemon):
    conf = silent_yarn(
        scratch, {f"{NM}.resource.memory.cgroups.swappiness": 101, "yarn.http.policy": "HTTPS"}
    )
    problems = "\n".join(make_daemon(None, ["--hadoop-conf", conf]).status()["problems"])
    checks = findings([BIN, "doctor", "--dir", scratch / "none", "--hadoop-conf", conf])
    warnings = "\n".join(
        it["finding"] for each in checks.values() for it in each if it["verdict"] == "warning"
    )
    for said in problems, warnings:
        assert "yarn-site.xml:4" in said and "swappiness" in said and "serves plain HTTP" in said
