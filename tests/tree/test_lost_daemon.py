"""A view that has lost its daemon fails or is current. It never shows an outdated version."""

import contextlib
import errno
import os

import pytest

from rigs import BIN, run, wait_until
from rigs.docker import IMAGE
from rigs.documents import service
from rigs.output import following

WAITED = "waiting until they fail"


def fails(read):
    try:
        read()
    except OSError as error:
        assert error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
        return True
    return False


@contextlib.contextmanager
def warm_readers(daemon, scratch):
    """Yields each way to reach a view, once the kernel has cached all of them."""
    daemon.publish("shop", service(1, web=1))
    view, components = scratch / "view", scratch / "components"
    run("mount", "--mkdir", "--bind", daemon.view("shop"), view)
    run("mount", "--mkdir", "--bind", daemon.view("shop") / "components", components)
    directory = os.open(daemon.view("shop"), os.O_DIRECTORY)
    try:
        # An open file keeps its name in the cache.
        with (view / "service.json").open():
            readers = [
                (view / "service.json").read_bytes,
                (view / "hosts").stat,
                (components / "web").read_bytes,
                lambda: os.listdir(components),
                lambda: os.stat("hosts", dir_fd=directory),
            ]
            assert not any(map(fails, readers * 2))
            yield readers
    finally:
        os.close(directory)


@pytest.mark.parametrize("between", ["nothing", "unmount", "umount"])
def test_old_views_fail_before_the_next_daemon_takes_a_change(daemon, scratch, between):
    with warm_readers(daemon, scratch) as readers:
        daemon.kill_all()
        if between == "unmount":
            daemon.cli("unmount")
        elif between == "umount":
            run("umount", "--lazy", "--no-canonicalize", daemon.dir / "fs")
        daemon.start().publish("shop", service(2, web=2))
        assert all(map(fails, readers))


def test_views_and_their_watchers_fail_with_no_next_daemon(daemon, scratch):
    environment = os.environ | {"YARN_SYSFS_VIEW": str(scratch / "view")}
    with (
        warm_readers(daemon, scratch) as readers,
        following(BIN, "watch", "hosts", env=environment) as watcher,
    ):
        watcher.expect("web-0")
        daemon.kill_all()
        wait_until(lambda: all(map(fails, readers)))
        assert watcher.process.wait(60) == 1 and "not connected" in watcher.text()


def test_a_docker_volume_fails(daemon, engine):
    daemon.publish("shop", service(1))
    container = engine.run(
        "-d", "-v", f"{daemon.view('shop')}:/view:ro", IMAGE, "sleep", "600"
    ).stdout.strip()
    read = ["exec", container, "cat", "/view/service.json", "/view/service.json"]
    assert engine.docker(*read).stdout == 2 * service(1).decode()
    daemon.kill_all()
    daemon.start().publish("shop", service(2))
    failed = engine.docker(*read, check=False)
    assert failed.stdout == "" and "not connected" in failed.stderr


def test_a_start_waits_only_if_an_old_view_is_left(make_daemon, scratch):
    # Other mount namespaces get no copy of a private mount.
    run("mount", "--mkdir", "-t", "tmpfs", "--make-private", "tmpfs", scratch / "private")
    daemon = make_daemon(dir=scratch / "private" / "d")
    daemon.kill_all()
    daemon.start()
    with warm_readers(daemon, scratch) as readers:
        daemon.stop()
        assert all(map(fails, readers))
        assert WAITED not in daemon.start().log()


def test_a_connection_that_the_kernel_aborts_is_replaced(daemon, scratch):
    """A request timeout aborts it as `umount --force` does."""
    with warm_readers(daemon, scratch) as readers:
        run("umount", "--force", "--no-canonicalize", daemon.dir / "fs", check=False)
        wait_until(lambda: "aborted the FUSE connection" in daemon.log())
        daemon.publish("shop", service(2))
        assert all(map(fails, readers))
        assert (daemon.view("shop") / "service.json").read_bytes() == service(2)
