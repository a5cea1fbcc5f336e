#!/bin/sh
# What build-deb and build-rpm share: their flags, and the one list of a package's files.
# The caller sets $top, and its default $output. Then `stage` lays the files out.
: "${top:?}" "${output:?}"
umask 022
binaries='' jar=''

usage() {
    echo "usage: packaging/${0##*/} [--binaries DIR] [--jar FILE] [--output DIR]
  --binaries  package the programs in DIR, and build none
  --jar       package this jar, and build none
  --output    where the package goes (${output#"$top"/})" >&2
    exit 2
}

while [ $# -gt 0 ]; do
    [ $# -ge 2 ] || usage
    case $1 in
    --binaries) binaries=$2 ;;
    --jar) jar=$2 ;;
    --output) output=$2 ;;
    *) usage ;;
    esac
    shift 2
done

need() {
    command -v "$1" >/dev/null || { echo "packaging/${0##*/}: there is no $1; install $2" >&2; exit 1; }
}

build_missing() {
    [ -n "$jar" ] || need mvn 'maven and a JDK'
    if [ -z "$binaries" ]; then
        need cargo 'Rust 1.95 or later'
        "$top/packaging/build-portable" --release --package yarn-sysfs --package yarn-sysfs-executor
        binaries=$(dirname "$("$top/packaging/build-static")")
    fi
    if [ -z "$jar" ]; then
        mvn --batch-mode --quiet --file "$top/hadoop/pom.xml" package >&2
        jar=$top/hadoop/target/yarn-sysfs-hadoop.jar
    fi
}

release() { "$binaries/yarn-sysfs" --version | cut -d ' ' -f 2; }

put() { install -D -m 644 "$@"; }

completion() {
    mkdir -p "$(dirname "$2")"
    "$binaries/yarn-sysfs" completions "$1" > "$2"
}

# Takes the root, and this family's directories for systemd's units and zsh's completions.
stage() {
    build_missing
    share=$1/usr/share doc=$1/usr/share/doc/yarn-sysfs
    install -D --strip "$binaries/yarn-sysfs" "$1/usr/bin/yarn-sysfs"
    # It becomes setuid as it is installed, once its group exists.
    install -D --strip "$binaries/yarn-sysfs-executor" "$1/usr/lib/yarn-sysfs/yarn-sysfs-executor"
    install -D -t "$1/usr/lib/yarn-sysfs" "$binaries/yarn-sysfs-static" "$top/packaging/containers-unit"
    put "$jar" "$share/yarn-sysfs/yarn-sysfs-hadoop.jar"
    install -t "$share/yarn-sysfs" "$top/hadoop/bootstrap"
    put -t "$share/yarn-sysfs/monitoring" "$top"/packaging/monitoring/*
    put -t "$1/etc/yarn-sysfs" "$top"/packaging/etc/*.*
    put "$top/packaging/etc/logrotate" "$1/etc/logrotate.d/yarn-sysfs"
    put -t "$1$2" "$top"/packaging/systemd/*
    put -t "$doc" "$top/packaging/debian/copyright" "$top"/*.md
    # They keep their paths, so that the manual's links work.
    (cd "$top" && find docs examples docker/compose -type f ! -name '*.pyc') | while read -r file; do
        put "$top/$file" "$doc/$file"
    done

    mkdir -p "$share/man/man1"
    "$binaries/yarn-sysfs" man-pages "$share/man/man1"
    gzip -9n "$share"/man/man1/*
    completion bash "$share/bash-completion/completions/yarn-sysfs"
    completion zsh "$1$3/_yarn-sysfs"
    completion fish "$share/fish/vendor_completions.d/yarn-sysfs.fish"
}
