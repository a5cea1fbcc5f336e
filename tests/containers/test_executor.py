"""What the setuid executor refuses, and what a command that it launches inherits."""

import os
import subprocess

import pytest

import rigs
from rigs import fake_tree, is_alive, setuid
from rigs.containers import VIEW, cgroups_of, require_v1, sh
from rigs.setuid import POLICY, SHARED_GID, USERS, as_user, launch, named


@pytest.fixture
def site():
    with setuid.installed() as installation:
        yield installation


@pytest.fixture
def cgroup(site):
    """An empty cgroup, and the only one that the policy permits."""
    require_v1()
    path = cgroups_of()["pids"] / site.root.name.replace("_", "-")
    path.mkdir()
    site.write_policy(cgroup_roots=[str(path)])
    yield path
    for directory, _, _ in os.walk(path, topdown=False):
        os.rmdir(directory)


def create(parent, name):
    return {"op": "create_cgroup", "parent": str(parent), "name": name}


def write(cgroup, file, value, expect=None):
    return {"op": "write_cgroup", "cgroup": str(cgroup), "file": file, "value": value, "expect": expect}


def children(cgroup):
    return [path.name for path in cgroup.iterdir() if path.is_dir()]


def check(site, user="ys-daemon"):
    return subprocess.run(
        [*as_user(user), site.executor, "check"], capture_output=True, text=True, check=False
    )


def test_the_binary_has_no_library_search_path():
    dynamic = sh("readelf", "-d", rigs.BIN.with_name("yarn-sysfs-executor"))
    assert "NEEDED" in dynamic
    assert "RPATH" not in dynamic and "RUNPATH" not in dynamic


def link_the_policy(_site):
    POLICY.rename(POLICY.with_name("real.toml"))
    POLICY.symlink_to("real.toml")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda _: POLICY.unlink(), f"create {POLICY}"),
        (lambda _: POLICY.chmod(0o646), f"chmod go-w {POLICY}"),
        (lambda _: POLICY.parent.chmod(0o775), f"chmod go-w {POLICY.parent}"),
        (lambda _: os.chmod("/etc", 0o775), "chmod go-w /etc"),
        (lambda _: os.chown(POLICY, USERS["ys-daemon"], 0), f"chown root {POLICY}"),
        (link_the_policy, "symbolic link"),
        (lambda site: site.write_policy(min_uids=0), "min_uids"),
        (lambda site: site.write_policy(roots=["relative"]), "absolute path"),
        (lambda site: site.write_policy(group="ys-none"), "there is no group"),
        (lambda site: site.write_policy(group="ys-shared"), "is not in the group"),
        (lambda site: site.executor.chmod(0o750), "mode 4750"),
    ],
)
def test_a_bad_installation_is_named_and_runs_nothing(site, damage, said):
    assert check(site).returncode == 0
    damage(site)
    checked = check(site)
    assert checked.returncode == 1 and said in checked.stderr
    error, printed = site.batch([launch("/bin/echo", "ran")])
    assert said in error and printed == ""


def test_nothing_is_done_that_cannot_be_logged_in_roots_own_file(site):
    (site.home / "link").symlink_to(site.root)
    (site.home / "callers").touch()
    os.chown(site.home / "callers", USERS["ys-daemon"], 0)
    (site.root / "other").touch()
    os.link(site.root / "other", site.home / "second-name")
    for log in ("missing/log", "link/other", "callers", "second-name"):
        site.write_policy(log_file=str(site.home / log))
        error, printed = site.batch([launch("/bin/echo", "ran")])
        assert "cannot write the log" in error and printed == "", log
    assert (site.root / "other").read_text() == ""


def test_a_ban_holds_by_number_and_with_stray_spaces(site):
    for entry in (" ys-alice ", str(USERS["ys-alice"])):
        site.write_policy(banned_users=[entry])
        assert "banned_users" in site.batch([launch("/usr/bin/id", user="ys-alice")])[0]


def test_a_user_whose_id_is_minus_one_does_not_stay_root(site):
    with open("/etc/passwd", "a") as passwd:
        passwd.write("ys-odd:x:4294967295:41001::/:/bin/sh\n")
    error, printed = site.batch([launch("/usr/bin/id", user="ys-odd")])
    assert "not ids that a process can have" in error and printed == ""


def test_a_mount_needs_the_callers_own_directory_and_a_view_needs_the_tree(site):
    roots = site.home / "roots"
    roots.mkdir()
    assert "does not belong to the caller" in site.batch([{"op": "mount_fuse", "target": str(roots)}])[0]
    assert not roots.is_mount()
    error, printed = site.batch([launch("/bin/echo", "ran", view=str(roots))])
    assert "not on the daemon's mount" in error and printed == ""


@pytest.mark.parametrize(
    ("user", "said"),
    [
        ("root", "only root may act as root"),
        ("0", "only root may act as root"),
        ("ys-banned", "banned_users"),
        (str(USERS["ys-banned"]), "banned_users"),
        ("ys-system", "below min_uid"),
        ("4294967295", "there is no user"),
    ],
)
def test_users_that_it_will_not_launch_as(site, user, said):
    error, printed = site.batch([launch("/usr/bin/id", user=user)])
    assert said in error and printed == ""
    assert said in site.log.read_text()


@pytest.mark.parametrize("user", ["ys-alice", "ys-allowed", None])
def test_a_launch_keeps_no_trace_of_root(site, user):
    number = USERS[user or "ys-daemon"]
    error, printed = site.batch([launch("/bin/cat", "/proc/self/status", user=user)])
    status = {
        name: value.split() for name, _, value in (line.partition(":") for line in printed.splitlines())
    }
    assert error is None
    assert status["Uid"] == status["Gid"] == [str(number)] * 4
    assert status["Groups"] == [str(number)] + [str(SHARED_GID)] * (user == "ys-alice")
    assert int(status["CapPrm"][0], 16) == 0


def test_a_launch_inherits_no_variable_or_descriptor_and_logs_no_secret(site):
    environment = os.environ | {"LEFT_BEHIND": "1"}
    assert site.batch([launch("/usr/bin/env", env={"KEY": "s3cret"})], env=environment) == (
        None,
        "KEY=s3cret\n",
    )
    with open("/dev/null") as stray:
        _, printed = site.batch(
            [launch("/bin/sh", "-c", "ls /proc/$$/fd", "s3cret")], pass_fds=[stray.fileno()]
        )
    assert printed.split() == ["0", "1", "2"]
    log = site.log.read_text()
    assert f'caller={USERS["ys-daemon"]} launch "/usr/bin/env"' in log and "s3cret" not in log


@pytest.mark.parametrize("name", ["../x", "a/b", "", "..", "a\nb"])
def test_a_bad_cgroup_name_creates_nothing(site, cgroup, name):
    error, _ = site.batch([create(cgroup, "first"), create(cgroup, name)])
    assert "refused" in error and "must start with a letter or digit" in error
    assert children(cgroup) == [] and not (cgroup.parent / "x").exists()


def test_each_refusal_leaves_the_whole_batch_undone(site, cgroup):
    outside = site.root / "outside"
    outside.mkdir()
    (site.home / "link").symlink_to(outside)
    qdisc = {"interface": "lo", "tag": 1}
    site.write_policy(cgroup_roots=[str(cgroup)], interfaces=["ys0"])
    packets = {"cgroup": {"cgroup": f'{cgroup}/a" accept', "level": 1}}
    set_class = {
        "op": "set_class",
        "qdisc": qdisc | {"interface": "ys0"},
        "class": 4,
        "rate": 8000,
        "ceiling": 8000,
    }
    for operations, said in [
        ([create(cgroup.parent, f"{cgroup.name}-sibling")], "outside the cgroup_roots"),
        ([create(f"{cgroup}/..", f"{cgroup.name}-sibling")], "absolute path without"),
        ([{"op": "remove_cgroup", "cgroup": str(outside)}], "outside the cgroup_roots"),
        ([{"op": "kill_cgroup", "cgroup": str(outside)}], "outside the cgroup_roots"),
        ([write(cgroup, "notify_on_release", "0")], "sets no resource limit"),
        ([write(cgroup, "cgroup.procs", "0")], "sets no resource limit"),
        ([write(cgroup, "first/pids.max", "5")], "must start with a letter or digit"),
        ([write(cgroup, "pids.max", "5\n6")], "one line"),
        ([{"op": "mount_fuse", "target": str(outside)}], "outside the roots"),
        ([{"op": "mount_fuse", "target": str(site.home / "link")}], "symbolic link"),
        ([{"op": "unmount_fuse", "target": str(outside)}], "outside the roots"),
        (
            [{"op": "mount_cgroup", "controller": "pids", "target": "/sys/fs/cgroup/pids"}],
            "mount_controllers",
        ),
        ([{"op": "mount_cgroup", "controller": "pids", "target": str(outside)}], "belongs in /sys/fs/cgroup"),
        ([{"op": "remove_qdisc", "qdisc": qdisc}], "not among the interfaces"),
        (
            [{"op": "remove_qdisc", "qdisc": qdisc | {"interface": "ys0 root"}}],
            "must start with a letter or digit",
        ),
        ([set_class | {"class": 2, "packets": "net_cls"}], "not a container's"),
        ([set_class | {"packets": packets}], "cannot quote"),
        ([launch("/bin/true", view=str(outside))], "outside the roots"),
        ([launch("/bin/true", view=str(site.home / "link"))], "symbolic link"),
        ([launch("/bin/true", hide=[str(outside)])], "outside the roots"),
        ([launch("/bin/true"), create(cgroup, "late")], "must be the last"),
        ([launch()], "the command is empty"),
        (
            [{"op": "terminate", "process": named(os.getpid()), "cgroup": str(outside)}],
            "outside the cgroup_roots",
        ),
        ([{"op": "reformat"}], "unknown variant"),
    ]:
        error, _ = site.batch([create(cgroup, "first"), write(cgroup, "pids.max", "7"), *operations])
        assert "refused" in error and said in error, operations
        assert (children(cgroup), (cgroup / "pids.max").read_text()) == ([], "max\n")


def test_only_permitted_users_processes_are_signalled_or_moved(site, cgroup):
    with (
        subprocess.Popen(["sleep", "60"]) as roots,
        subprocess.Popen(["sleep", "60"], user="ys-alice") as alices,
    ):
        try:
            join = {"op": "join_cgroup", "cgroup": str(cgroup)}
            for operation in ({"op": "signal", "signal": 9}, join):
                assert (
                    "only root may act as root" in site.batch([operation | {"process": named(roots.pid)}])[0]
                )
                reused = named(alices.pid) | {"started": 1}
                assert "has ended" in site.batch([operation | {"process": reused}])[0]
            outsider = {"op": "terminate", "process": named(roots.pid), "cgroup": str(cgroup)}
            assert "not in that cgroup" in site.batch([outsider])[0]
            assert is_alive(roots.pid) and is_alive(alices.pid) and (cgroup / "tasks").read_text() == ""
            assert site.batch([{"op": "signal", "signal": 15, "process": named(alices.pid)}])[0] is None
            assert alices.wait(10) == -15
        finally:
            roots.kill()
            alices.kill()


def test_a_step_that_fails_undoes_those_before_it(site, cgroup):
    for bad, said in [
        (write(cgroup, "pids.max", "many"), "many"),
        (write(cgroup, "pids.max", "8", "9"), "reads it back"),
    ]:
        error, _ = site.batch([create(cgroup, "first"), write(cgroup, "pids.max", "7"), bad])
        assert "failed" in error and said in error and f"{cgroup}/pids.max" in error
        assert (children(cgroup), (cgroup / "pids.max").read_text()) == ([], "max\n")


def test_an_ordinary_directory_is_neither_a_cgroup_nor_a_mount_to_remove(site):
    site.write_policy(cgroup_roots=[str(site.home)])
    (site.home / "pids.max").write_text("kept")
    assert "not on a cgroup filesystem" in site.batch([write(site.home, "pids.max", "1")])[0]
    assert (site.home / "pids.max").read_text() == "kept"
    sh("mount", "-t", "tmpfs", "tmpfs", site.home)
    assert site.batch([{"op": "unmount_fuse", "target": str(site.home)}])[0] is None
    assert site.home.is_mount()


@pytest.fixture
def closed(site):
    """A directory that every user could read, beneath one that only root can enter."""
    inner = site.root / "closed/inner"
    inner.mkdir(parents=True)
    (inner / "file").write_text("root's\n")
    inner.parent.chmod(0o700)
    return inner


@pytest.mark.parametrize(
    ("link", "target", "shown_at"),
    [
        ("containers/inner", ".", f"{VIEW}/self/file"),
        ("containers", "..", f"{VIEW}/self/file"),
        ("etc-hosts", "file", "/etc/hosts"),
        ("containers/inner/etc-hosts", "file", "/etc/hosts"),
    ],
)
def test_a_link_in_a_view_is_never_mounted(site, closed, link, target, shown_at):
    with fake_tree.mounted(site.home / "tree", {"self": None, link: closed / target}) as view:
        options = {"op": "with_view", "container": "inner", "etc_hosts": shown_at == "/etc/hosts"}
        error, printed = site.batch([options, launch("/bin/cat", shown_at, view=str(view))])
    assert printed == ""
    assert "symbolic link" in error


def test_the_copy_that_holds_the_mount_point_opens_no_closed_directory(site):
    """The test's root has no /hadoop of its own, so the executor runs in one that has."""
    with fake_tree.mounted(site.home / "tree", {"self": None}) as view:
        script = f"""mount -t tmpfs -o mode=750,gid={SHARED_GID} tmpfs /hadoop
            echo kept > /hadoop/file; exec "$@" """
        prefix = [rigs.BIN, "--dir", site.root / "none", "run", "--", "sh", "-ec", script, "sh"]
        for user, expected in [("ys-alice", "kept\n"), ("ys-bob", "")]:
            command = launch("/bin/cat", "/hadoop/file", view=str(view), user=user)
            assert site.batch([command], prefix=prefix) == (None, expected)
