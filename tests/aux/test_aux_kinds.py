"""Java and embedded services, with no cluster."""

import base64
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import rigs
from rigs import spark
from rigs.aux_services import ask, free_port, of_class
from rigs.cluster import layout
from trial_cluster import jars

APP, CONTAINER = "application_1700000000000_0001", "container_1700000000000_0001_01_000001"
SHUFFLE = "org.apache.hadoop.mapred.ShuffleHandler"


@pytest.fixture
def make_java_node(scratch, make_node):
    rigs.require(shutil.which("javac") and shutil.which("mvn"), "needs a JDK and Maven")
    jars.install(jars.hadoop_jars(layout.HADOOP_VERSION), scratch / "lib")
    shutil.copy(jars.plugin_jar(), scratch / "lib")
    config = f'java_classpath = ["{scratch}/lib/*"]\njava_options = ["-XX:TieredStopAtLevel=1"]\n'
    return lambda more="": make_node(config + more)


@pytest.fixture
def java_node(make_java_node):
    return make_java_node()


def test_an_unmodified_java_service_gets_the_node_managers_calls(java_node):
    node, etc = java_node, java_node.manifest.parent
    source = rigs.ROOT / "tests" / "java" / "Recorder.java"
    subprocess.run(
        ["javac", "-proc:none", "-cp", f"{node.root}/lib/*", "-d", etc / "classes", source], check=True
    )
    shutil.make_archive(etc / "recorder", "zip", etc / "classes")
    shutil.copy(next(node.root.glob("lib/gson-*.jar")), etc / "gson.jar")
    files = [{"src_file": "recorder.zip", "type": "ARCHIVE"}, {"src_file": "gson.jar", "type": "STATIC"}]

    def calls():
        lines = (node.services_dir / "a" / "service.log").read_text().splitlines()
        return [line.removeprefix("CALL ") for line in lines if line.startswith("CALL ")]

    # With no system.classes, the service's own class must not be taken for one.
    node.write(of_class("a", "1", "Recorder", {"recorder.word": "one"}, files))
    pid = node.wait("a", kind="java")["pid"]
    common = {"app": APP, "user": "ann", "container": CONTAINER, "master": True, "memory_mb": 64, "vcores": 1}
    data = {"service": "a", "data": base64.b64encode(b"token").decode()}
    node.relay(common | data | {"event": "application_started"}, common | {"event": "container_started"})
    replay = [f"application {APP} ann token", f"container {CONTAINER} 64"]
    first = ["init one 10800", "recovery recovery", "gson own", *replay]
    node.until(lambda: calls() == first)

    node.write(of_class("a", "2", "Absent", files=files))
    node.wait("a", version="1", pid=pid, error="class Absent is not in")

    properties = {"yarn.nodemanager.log.retain-seconds": 5, "system.classes": "java.,org.apache.,com.google."}
    node.write(of_class("a", "3", "Recorder", properties, files))
    node.wait("a", version="3")
    node.relay({"event": "application_ended", "app": APP})
    second = ["stop", "init null 5", "recovery recovery", "gson system", *replay]
    ends = [f"container-ended {CONTAINER} APPLICATION_MASTER", f"application-ended {APP}"]
    node.until(lambda: calls() == first + second + ends)


def test_shuffle_handler_names_a_port_in_use_and_recovers(java_node):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        java_node.write(of_class("mapreduce_shuffle", "1", SHUFFLE, {"mapreduce.shuffle.port": port}))
        java_node.wait("mapreduce_shuffle", "failed", error=f"port {port} (mapreduce.shuffle.port)")
    java_node.wait("mapreduce_shuffle")
    socket.create_connection(("127.0.0.1", port)).close()


@pytest.mark.parametrize("name", ["mapreduce_shuffle", pytest.param("spark_shuffle", marks=pytest.mark.long)])
def test_the_manuals_shuffle_entry_is_restarted_when_it_hangs(java_node, name):
    blocks = re.findall(r"```json\n(.*?)```", (rigs.ROOT / "docs/aux-services.md").read_text(), re.S)
    entries = json.loads(next(block for block in blocks if SHUFFLE in block))["services"]
    (entry,) = (entry for entry in entries if entry["name"] == name)
    entry["liveness_check"]["properties"] |= {"interval": "100ms", "failures": 1}
    for file in entry["configuration"].get("files", []):
        java_node.manifest.with_name(file["src_file"]).write_bytes(spark.archive())
    java_node.write(entry)
    pid = java_node.wait(name, restarts=0)["pid"]
    os.kill(pid, signal.SIGSTOP)
    java_node.wait(name, "failed", error="liveness_check: no answer in 5s")
    os.kill(pid, signal.SIGKILL)
    java_node.wait(name, restarts=1)
    assert "Exception" not in (java_node.services_dir / name / "service.log").read_text()


def test_a_java_service_gets_hadoops_native_library_and_the_node_managers_directories(
    scratch, make_java_node
):
    native = scratch / "hadoop" / "lib" / "native"
    native.mkdir(parents=True)
    (native / "libhadoop.so").touch()
    (scratch / "local-root").mkdir()
    node = make_java_node(f'env.HADOOP_HOME = "{scratch}/hadoop"')
    # A stand-in under Tez's package name, since only the name matters.
    source = scratch / "Recorder.java"
    source.write_text("package org.apache.tez;\n" + (rigs.ROOT / "tests/java/Recorder.java").read_text())
    rigs.run("javac", "-proc:none", "-cp", f"{scratch}/lib/*", "-d", scratch / "classes", source)
    shutil.make_archive(node.manifest.with_name("tez"), "zip", scratch / "classes")
    properties = {"yarn.nodemanager.local-dirs": f"{scratch}/local-${{user.name}}"}
    files = [{"src_file": "tez.zip", "type": "ARCHIVE"}]

    node.write(of_class("a", "1", "org.apache.tez.Recorder", properties, files))
    node.wait("a", "failed", error=f"must be able to write {scratch}/local-root")
    (scratch / "local-root").chmod(0o777)
    command = Path(f"/proc/{node.wait('a')['pid']}/cmdline").read_text().split("\0")
    assert f"-Djava.library.path={native}" in command


def test_a_java_service_says_what_its_host_lacks(node):
    node.write(of_class("a", "1", SHUFFLE))
    node.wait("a", "failed", error="aux_services.java_classpath")


def test_the_embedding_example_adds_a_class(make_node):
    binary = rigs.BIN.with_name("embedded-aux-service")
    node, port = make_node(binary=binary), free_port()
    node.daemon.cli("app", "add", "before")
    node.write(of_class("roll_call", "1", "example.RollCall", {"listen": f"127.0.0.1:{port}"}))
    node.wait("roll_call", kind="in_process")
    node.daemon.cli("app", "add", "after")
    node.until(lambda: ask(port) == "after\nbefore\n")
    checked = subprocess.check_output([binary, "aux", "check", "--json", node.manifest])
    assert json.loads(checked)["services"][0]["kind"] == "in_process"

    node.write(of_class("roll_call", "2", "example.RollCall"))
    node.wait("roll_call", version="1", error="set the property listen")
    node.daemon.cli("app", "remove", "before")
    node.until(lambda: ask(port) == "after\n")
