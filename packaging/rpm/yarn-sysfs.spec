# packaging/build-rpm lays the files out, and defines product_version and file_list.
%global _build_id_links none
%global debug_package %{nil}

Name: yarn-sysfs
Version: %{product_version}
Release: 1
Summary: Live /hadoop/yarn/sysfs for containers
License: Apache-2.0
Requires: findutils, procps-ng, shadow-utils, systemd >= 239, util-linux
Requires(pre): shadow-utils
Suggests: iproute-tc, logrotate, nftables
Provides: group(yarn-sysfs), user(yarn-sysfs)

%description
A node daemon that shows each container its peers, its ApplicationMaster and
its node's services as files that change live. It also reloads auxiliary
services from a manifest, and enforces resource limits on cgroups v1 and v2.
It works alone, with Docker, or beside a Hadoop NodeManager.

%files -f %{file_list}
%defattr(-, root, root)

%pre
set -e
getent group yarn-sysfs >/dev/null || groupadd --system yarn-sysfs
getent passwd yarn-sysfs >/dev/null ||
    useradd --system --gid yarn-sysfs --home-dir /nonexistent --shell /sbin/nologin yarn-sysfs

%post
if [ "$1" -eq 1 ]; then
    systemctl --no-reload preset yarn-sysfs.service || :
fi

# After the old package's files have gone. A reload moves the daemon to the new binary under its containers.
%posttrans
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if systemctl --quiet is-active yarn-sysfs.service && ! systemctl reload yarn-sysfs.service; then
    echo "yarn-sysfs: the reload failed, and the old daemon goes on serving." >&2
    echo "See 'yarn-sysfs doctor', and then run 'systemctl reload yarn-sysfs'." >&2
    exit 1
fi

# An upgrade stops nothing. A removal waits for both units, since unmounting needs the binary. It ends no container.
# No failure may cancel the removal.
%preun
[ "$1" -eq 0 ] || exit 0
[ ! -e /etc/yarn-sysfs/hadoop-setup.json ] ||
    echo "yarn-sysfs: the NodeManager is still set up for it. To give it back, install the package again and run 'yarn-sysfs hadoop-setup --undo'." >&2
# The script that docker-setup wrote works without the program.
if grep -qs '"yarn-sysfs"' /etc/docker/daemon.json; then
    yarn-sysfs docker-setup --undo
    if [ -d /run/systemd/system ] && systemctl --quiet is-active docker.service; then
        systemctl reload docker.service
    fi
fi
systemctl --no-reload disable yarn-sysfs.service
if [ -d /run/systemd/system ]; then
    systemctl stop yarn-sysfs.service yarn-sysfs-containers.service
fi
exit 0

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
