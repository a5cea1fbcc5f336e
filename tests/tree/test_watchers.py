"""Unmodified programs hear of each update, through a read-only bind as in a container."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from rigs import NOBODY, require_programs, run, wait_until
from rigs.docker import IMAGE
from rigs.documents import padded, service
from rigs.inotify import Watch
from rigs.output import following

# Each prints the document on each event, after a line with "established" once it is watching.
INOTIFYWAIT = """
inotifywait -m -e "$2" --format %w%f "$1" |
    while read -r file; do [ "${file##*/}" != service.json ] || cat "$file"; done
"""
NODE = """
const fs = require("fs"), file = process.argv[1];
fs.watch(file, () => process.stdout.write(fs.readFileSync(file)));
console.log("established");
"""
WATCHDOG = """
import sys
from watchdog.events import FileSystemEventHandler
from watchdog.observers import Observer

class Print(FileSystemEventHandler):
    def on_modified(self, event):
        if event.src_path.endswith("/service.json"):
            print(open(event.src_path).read(), flush=True)

observer = Observer()
observer.schedule(Print(), sys.argv[1])
observer.start()
print("established", flush=True)
observer.join()
"""
JAVA = Path(__file__).parents[1] / "java" / "PrintOnEvent.java"

WATCHERS = {
    "inotifywait create": lambda view: ["sh", "-c", INOTIFYWAIT, "sh", view, "create"],
    "inotifywait modify": lambda view: ["sh", "-c", INOTIFYWAIT, "sh", view, "modify"],
    "inotifywait close_write": lambda view: ["sh", "-c", INOTIFYWAIT, "sh", view, "close_write"],
    "inotifywait on the file": lambda view: [
        "sh",
        "-c",
        INOTIFYWAIT,
        "sh",
        view / "service.json",
        "close_write",
    ],
    "node on the file": lambda view: ["node", "-e", NODE, view / "service.json"],
    "java create": lambda view: ["java", JAVA, view, "create"],
    "java modify": lambda view: ["java", JAVA, view, "modify"],
    "watchdog": lambda view: [sys.executable, "-c", WATCHDOG, view],
}


@pytest.fixture
def view(daemon, scratch):
    daemon.cli("app", "add", "shop")
    bound = scratch / "sysfs"
    bound.mkdir()
    run("mount", "--bind", "-o", "ro", daemon.view("shop"), bound)
    return bound


@pytest.mark.parametrize("watcher", WATCHERS)
def test_an_unmodified_watcher_reports_five_updates_without_rearming(daemon, view, watcher):
    require_programs("inotifywait", "node", "java")
    daemon.publish("shop", service(0))
    # In another mount namespace, and as process 1 of its own so that a whole pipeline ends with it.
    apart = ["unshare", "--mount-proc", "--pid", "--kill-child"]
    with following(*apart, *WATCHERS[watcher](view)) as output:
        output.expect("established")
        for version in range(1, 6):
            daemon.publish("shop", service(version, web=version))
            output.expect(service(version, web=version).decode())
        output.process.kill()


def test_tail_prints_each_version_whole_whatever_its_length(daemon, view):
    daemon.publish("shop", padded(100, 0))
    with following("tail", "-F", "--sleep-interval=0.05", view / "service.json") as output:
        output.expect(padded(100, 0).decode())
        for version, size in enumerate([200, 50, 50, 5000, 100], 1):
            daemon.publish("shop", padded(size, version))
            output.expect(padded(size, version).decode())
        assert output.process.poll() is None


def test_a_watch_on_an_empty_view_sees_the_first_publish_an_update_and_the_removal(daemon, view):
    def events():
        return [kind for kind, name in watch.events() if name == "service.json"]

    assert not (view / "service.json").exists()
    with Watch(view) as watch:
        for version in [1, 2]:
            daemon.publish("shop", service(version))
            assert events() == ["create", "modify", "close_write"]
            assert (view / "service.json").read_bytes() == service(version)
        daemon.cli("app", "remove", "shop")
        assert events() == ["delete"]
        assert not (view / "service.json").exists()


def test_a_file_watch_outlives_updates_and_ends_with_the_file(daemon, view):
    daemon.publish("shop", service(web=1))
    with Watch(view / "components" / "web") as watch:
        for count in range(2, 7):
            daemon.publish("shop", service(web=count))
            assert watch.events() == [("modify", "web"), ("close_write", "web")]
        daemon.publish("shop", service(db=1))
        assert watch.events()[-2:] == [("delete_self", "web"), ("ignored", "web")]


@pytest.mark.parametrize("server_is_killed", [False, True])
def test_a_watcher_that_holds_its_file_open_past_the_limit_is_never_left_in_silence(
    make_daemon, server_is_killed
):
    daemon = make_daemon("[limits]\npinned_versions = 4")
    daemon.publish("shop", service(0))
    file, heard = daemon.view("shop") / "service.json", []
    with Watch(file) as watch:
        with contextlib.ExitStack() as held:
            for version in range(1, 30):
                held.enter_context(file.open())
                if server_is_killed and version % 7 == 0:
                    daemon.kill("server")
                daemon.publish("shop", service(version))
                events = [kind for kind, _ in watch.events()]
                heard += events
                # Some kernels end the watch at once, and others when the file is closed.
                assert "close_write" in events or "delete_self" in heard, version
        assert "delete_self" in heard + [kind for kind, _ in watch.events()]


@pytest.mark.parametrize("killed", [None, "server", "agent"])
def test_hundreds_of_watches_each_begun_at_another_version_all_hear(daemon, killed):
    file, heard = daemon.view("shop") / "service.json", set()
    with Watch() as watch:
        for version in range(200):
            daemon.publish("shop", service(version))
            watch.add(file, name=version)

        def all_have_heard():
            heard.update(name for kind, name in watch.events() if kind == "close_write")
            return len(heard) == 200

        # The backlog may still be at work on the last of those versions.
        while time.sleep(0.3) or watch.events():
            pass
        daemon.publish("shop", service("last"))
        if killed:
            daemon.kill(killed)
        wait_until(all_have_heard)
    wait_until(lambda: daemon.publish("shop", service(time.time())) and os.statvfs(file).f_files < 50)


def test_files_that_are_seldom_read_are_current_when_service_json_is_heard_of(daemon, view):
    rng, names = random.Random(1), ["hosts", "members", "components/web", "app.json"]
    daemon.publish("shop", service(web=1))
    with Watch(view) as watch, concurrent.futures.ThreadPoolExecutor() as pool:
        for count in range(2, 200):
            published = pool.submit(daemon.publish, "shop", service(web=count))
            # Some reads land during the announcement, and must not leave an old version cached.
            while ("close_write", "service.json") not in watch.events():
                if rng.random() < 0.002:
                    (view / rng.choice(names)).read_text()
            for name in rng.sample(names, rng.randrange(2)):
                assert f"web-{count - 1}.example" in (view / name).read_text(), name
            published.result()


def test_a_file_that_is_being_read_is_cached_before_its_readers_come(daemon, view):
    def requests():
        """The server makes one `read` call for each."""
        return re.search(r"syscr: (\d+)", Path(f"/proc/{server}/task/{fuse_thread}/io").read_text())[1]

    server = daemon.pids()["server"]
    threads = Path(f"/proc/{server}/task").iterdir()
    (fuse_thread,) = (it.name for it in threads if (it / "comm").read_text().startswith("fuser"))
    unasked = 0
    for count in range(1, 60):
        daemon.publish("shop", document := service(web=count))
        view.stat()
        before = requests()
        # With a buffer, Python would ask whether the file is a terminal.
        with (view / "service.json").open("rb", buffering=0) as file:
            assert file.read() == document
        unasked += requests() == before
    # Now and then a version is left uncached, and an old one may be forgotten during the read.
    assert unasked > 20


def test_a_bind_of_one_file_keeps_one_whole_version(daemon, view, scratch):
    daemon.publish("shop", service(1))
    (scratch / "file").touch()
    run("mount", "--bind", view / "service.json", scratch / "file")
    daemon.publish("shop", service(2))
    daemon.kill("server")
    daemon.publish("shop", service(3))
    assert (scratch / "file").read_bytes() == service(1)
    assert (view / "service.json").read_bytes() == service(3)


def test_a_docker_container_reads_and_hears_each_update_as_an_ordinary_user(daemon, engine):
    daemon.publish("shop", service(0))
    volume = f"{daemon.cli('app', 'path', 'shop').stdout.strip()}:/hadoop/yarn/sysfs:ro"
    watch = ["/yarn-sysfs", "watch", "service.json"]
    # The image has no C library, so the watcher borrows the host's.
    borrowed = [f"--volume={path}:{path}:ro" for path in ["/lib", "/lib64", "/usr"]]
    borrowed.append(f"--volume={daemon.binary}:/yarn-sysfs:ro")
    container = engine.run("-d", f"--user={NOBODY}", "-v", volume, *borrowed, IMAGE, *watch).stdout.strip()
    for version in range(1, 6):
        document = service(version, web=version)
        daemon.publish("shop", document)
        assert (
            engine.docker("exec", container, "cat", "/hadoop/yarn/sysfs/service.json").stdout
            == document.decode()
        )
        wait_until(lambda document=document: document.decode() in engine.docker("logs", container).stdout)
    assert engine.docker("exec", container, "id", "-u").stdout == f"{NOBODY}\n"


def test_the_watch_command_names_each_change_and_ends_with_the_application(daemon):
    daemon.publish("shop", service(web=1))
    with following(*daemon.command("watch", "--app", "shop", "--json")) as output:
        versions = iter(range(10_000))
        wait_until(lambda: daemon.publish("shop", service(next(versions), web=1)) and output.text())
        daemon.publish("shop", service(db=1))
        output.expect('"removed"')
        daemon.cli("app", "remove", "shop")
        assert output.process.wait(30) == 0
        events = [(event["event"], event["file"]) for event in map(json.loads, output.text().splitlines())]
    assert {("changed", "components/db"), ("removed", "components/web"), ("removed", "service.json")} <= set(
        events
    )


def test_a_watcher_whose_events_overflowed_still_learns_of_the_removal(daemon, view):
    daemon.publish("shop", service(web=1))
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with following(
        daemon.binary, "watch", "hosts", env=os.environ | {"YARN_SYSFS_VIEW": str(view)}
    ) as output:
        output.expect("web-0")
        output.process.send_signal(signal.SIGSTOP)
        daemon.publish("shop", service(**{f"c{index}": 0 for index in range(queue // 2 + 1)}))
        daemon.cli("app", "remove", "shop")
        output.process.send_signal(signal.SIGCONT)
        assert output.process.wait(60) == 0


def test_a_watcher_goes_on_in_a_view_that_was_mounted_anew(daemon, view):
    daemon.publish("shop", service(web=1))
    daemon.publish("other", service(db=1))
    with following(
        daemon.binary, "watch", "hosts", env=os.environ | {"YARN_SYSFS_VIEW": str(view)}
    ) as output:
        output.expect("web-0")
        daemon.kill_all()
        run("mount", "--no-canonicalize", "--bind", daemon.start().view("other"), view)
        output.expect("db-0")
        daemon.publish("other", service(db=2))
        output.expect("db-1")


@pytest.mark.parametrize("call", ["openat", "statx", "inotify_add_watch", "getdents64"])
def test_a_watcher_repeats_a_call_that_was_aborted(daemon, view, scratch, call):
    """A kill of the server cannot be aimed at one call, so strace gives the error of an old kernel."""
    require_programs("strace")
    trace = scratch / "trace"
    # strace cannot pick inotify's calls by path, but they are all for the view.
    paths = [] if call == "inotify_add_watch" else ["-P", view, "-P", view / "node.json"]
    strace = ["strace", "-o", trace, f"--trace={call}", *paths]
    wait = [daemon.binary, "wait", "--component", "web", "--timeout", "0"]
    for nth in itertools.count(1):
        abort = f"--inject={call}:error=ECONNABORTED:when={nth}"
        done = run(*strace, abort, *wait, env=os.environ | {"YARN_SYSFS_VIEW": str(view)}, check=False)
        assert "0 of 1 instances ready" in done.stderr, trace.read_text()
        if "INJECTED" not in trace.read_text():
            break
    assert nth > 1


def test_the_wait_command_returns_once_enough_are_ready(daemon):
    waiting = daemon.command("wait", "--app", "shop", "--component", "web", "--ready", "2")
    with following(*waiting) as output:
        daemon.publish("shop", service(web=1))
        assert "1 of 2 instances ready" in run(*waiting, "--timeout", "0.1", check=False).stderr
        daemon.publish("shop", service(web=2))
        assert output.process.wait(30) == 0
        assert output.text() == "web-0.example\nweb-1.example\n"
