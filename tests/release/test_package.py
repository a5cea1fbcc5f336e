"""The two packages. test_systemd.py installs Debian's in a guest."""

import gzip
import os
import re
import shutil

import pytest

from rigs import BIN, ROOT, manual, require, require_programs, run
from rigs.operating import build_package, findings

EXECUTOR = "/usr/lib/yarn-sysfs/yarn-sysfs-executor"
# Where the two families keep the same thing.
DEBIANS_PLACES = {"/usr/lib/systemd": "/lib/systemd", "zsh/site-functions": "zsh/vendor-completions"}
# No systemd runs in the overlay. This one notes what it is told.
SYSTEMCTL = '#!/bin/sh\necho "$*" >> /told\n'


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    require_programs("readelf", "mvn")
    root = tmp_path_factory.mktemp("package")
    run("dpkg-deb", "--raw-extract", build_package(root), root / "root")
    return root / "root"


def test_the_main_job_runs_from_the_package_alone(unpacked, scratch):
    service = unpacked / "usr/share/doc/yarn-sysfs/examples/service.json"
    command = ["yarn-sysfs", "run", "--service", service, "--", "cat", "/hadoop/yarn/sysfs/components/db"]
    env = {"PATH": f"{unpacked}/usr/bin:/usr/bin:/bin", "YARN_SYSFS_DIR": str(scratch / "none")}
    assert run(*command, cwd=scratch, env=env).stdout == "db-0.shop.example\n"


def glibc_needed_by(program):
    """The newest version that it names, or () if it is static."""
    names = re.findall(r"Name: GLIBC_(\S+)", run("readelf", "--version-info", program).stdout)
    return max((tuple(map(int, name.split("."))) for name in names), default=())


def test_no_packaged_program_needs_a_glibc_newer_than_rhel_8s(unpacked, rpm_package):
    require(shutil.which("micromamba") or os.environ.get("YARN_SYSFS_SYSROOT"), "there is no micromamba")
    files = [path for path in unpacked.glob("usr/**/*") if path.is_file()]
    needs = {path.name: glibc_needed_by(path) for path in files if path.read_bytes().startswith(b"\x7fELF")}
    assert needs["yarn-sysfs"] and needs["yarn-sysfs-executor"] and needs["yarn-sysfs-static"] == ()
    assert max(needs.values()) <= (2, 28), f"{needs}; after a plain `cargo build`, run tests/build"
    declared = (unpacked / "DEBIAN/control").read_text() + run("rpm", "-qp", "--requires", rpm_package).stdout
    assert max(map(int, re.findall(r"(?:libc6 \(>+=? |GLIBC_)2\.(\d+)", declared))) <= 28, declared


def test_its_settings_are_accepted_and_name_its_own_files(unpacked, scratch):
    binary, etc = unpacked / "usr/bin/yarn-sysfs", unpacked / "etc/yarn-sysfs"
    found = findings([binary, "doctor", "--dir", scratch, "--config", etc / "config.toml"])
    assert [check["verdict"] for check in found["config"]] == ["ok"]
    assert "prometheus" in run(binary, "aux", "check", etc / "aux-services.json").stdout
    settings = "".join(file.read_text() for file in [*etc.iterdir(), *unpacked.glob("lib/systemd/system/*")])
    named = set(re.findall(r"/(?:etc|usr)/[\w/]*yarn-sysfs[\w./-]*", settings))
    assert len(named) > 5 and not [path for path in named if not (unpacked / path[1:]).exists()]
    assert "/etc/yarn-sysfs/executor.toml\n" in (unpacked / "DEBIAN/conffiles").read_text()


def test_every_command_has_a_man_page_and_completes(unpacked):
    listed = run(unpacked / "usr/bin/yarn-sysfs", "--help").stdout
    commands = set(re.findall(r"^  ([a-z-]+)  ", listed, re.M)) - {"help"}
    assert {"run", "doctor"} <= commands
    for command in commands:
        assert b".SH SYNOPSIS" in gzip.decompress(
            (unpacked / f"usr/share/man/man1/yarn-sysfs-{command}.1.gz").read_bytes()
        )
    script = 'source "$0"; COMP_WORDS=(yarn-sysfs status --w) COMP_CWORD=2;'
    script += "_yarn__sysfs yarn-sysfs --w status; echo $COMPREPLY"
    assert (
        run("bash", "-c", script, unpacked / "usr/share/bash-completion/completions/yarn-sysfs").stdout
        == "--watch\n"
    )


@pytest.fixture(scope="module")
def rpm_package(tmp_path_factory):
    require_programs("rpmbuild", "mvn")
    return build_package(tmp_path_factory.mktemp("rpm"), kind="rpm")


def test_the_rpm_has_the_debian_packages_files(rpm_package, unpacked):
    listed = run("rpm", "-qp", "--queryformat", "[%{FILEMODES:perms} %{FILENAMES}\n]", rpm_package).stdout
    for ours, debians in DEBIANS_PLACES.items():
        listed = listed.replace(ours, debians)
    files = {line.split()[-1] for line in listed.splitlines() if line.startswith("-")}
    debians = {f"/{path.relative_to(unpacked)}" for path in unpacked.glob("[a-z]*/**/*") if path.is_file()}
    assert files == debians >= {EXECUTOR, "/usr/share/yarn-sysfs/monitoring/alerts.yml"}
    assert "libc.so.6(GLIBC_" in run("rpm", "-qp", "--requires", rpm_package).stdout


def test_the_rpm_installs_upgrades_and_goes(rpm_package, scratch):
    run("mount", "-t", "tmpfs", "tmpfs", layers := scratch / "layers", "--mkdir")
    root, upper, work = (layers / name for name in ["root", "upper", "work"])
    upper.mkdir(), work.mkdir()
    run(
        "mount",
        "--mkdir",
        "-t",
        "overlay",
        "overlay",
        "-o",
        f"lowerdir=/,upperdir={upper},workdir={work}",
        root,
    )
    run("mount", "--bind", "/dev", root / "dev")
    run("mount", "-t", "proc", "proc", root / "proc")
    run("cp", rpm_package, root / "new.rpm")
    (root / "run/systemd/system").mkdir(parents=True, exist_ok=True)
    (root / "usr/bin/systemctl").write_text(SYSTEMCTL)
    (root / "usr/bin/systemctl").chmod(0o755)

    def inside(*command):
        return run("chroot", root, *command).stdout

    def rpm(*arguments):
        (root / "told").write_text("")
        done = run("chroot", root, "rpm", "--nodeps", *arguments)
        assert "scriptlet failed" not in done.stderr
        return (root / "told").read_text()

    assert "preset yarn-sysfs.service" in rpm("--force-debian", "--install", "/new.rpm")
    assert inside("stat", "-c", "%a %U %G", EXECUTOR) == "4750 root yarn-sysfs\n"
    assert inside("yarn-sysfs", "--version") == run(BIN, "--version").stdout
    config = root / "etc/yarn-sysfs/config.toml"
    config.write_text("# edited\n")

    told = rpm("--force-debian", "--upgrade", "--replacepkgs", "/new.rpm")
    assert "reload yarn-sysfs.service" in told and "stop" not in told and "restart" not in told
    assert config.read_text() == "# edited\n"

    # A systemctl that fails must not cancel the removal.
    (root / "usr/bin/systemctl").write_text(SYSTEMCTL + '[ "$1" = daemon-reload ]\n')
    assert "stop yarn-sysfs.service" in rpm("--force-debian", "--erase", "yarn-sysfs")
    assert not list(root.glob("usr/*/yarn-sysfs")) and config.with_suffix(".toml.rpmsave").exists()


def test_it_has_every_page_of_the_manual_and_what_they_link_to(unpacked):
    doc = unpacked / "usr/share/doc/yarn-sysfs"
    packaged = [page.relative_to(doc) for page in manual.pages(doc)]
    assert packaged == [page.relative_to(ROOT) for page in manual.pages()]
    assert manual.broken_links(doc) == []
