#!/bin/bash
# Starts a container through `yarn-sysfs run`, and leaves the NodeManager the two
# files that it expects: the pid of the container's session, and its exit code.
#
# Under the default executor it runs three times, each inside the last:
#   outside   on the host, around `yarn-sysfs run`
#   inside    under the container's limits, with its view mounted
#   session   becomes the container, which the NodeManager signals directly
#
# Under LinuxContainerExecutor it runs once:
#   launcher  on the host, in front of Hadoop's call of container-executor
#
# A container that wants no view needs only Hadoop. If `run` has not started it
# soon, it is started without, and the NodeManager has the daemon adopt it later.
# `run` starts such a container through one more stage, `claim`.
#
# The container's own environment may be in force, so PATH cannot be relied on.

declare pid_file exit_file wrapper_pid_file stop_file diagnostics_file
declare claim_file fallback_file adoption_file
declare program wants_view kill_delay_ms
declare -a run
# The NodeManager puts their values here.

# How long `run` gets to start a container that wants no view.
patience_centiseconds=60

write_file() {
    echo "$2" >"$1.tmp" && command -p mv -f "$1.tmp" "$1"
}

finish() {
    write_file "$exit_file" "$1"
    exit "$1"
}

# Succeeds only once, so `run` and the fallback never both start the container.
claim() {
    local code
    set -o noclobber
    true 2>/dev/null >"$claim_file"
    code=$?
    set +o noclobber
    return "$code"
}

# Sets $now.
read_clock() {
    read -r now _ </proc/uptime
    now=$((10#${now/./}))
}

# Sets $code. A trapped signal cuts a wait short, and its trap must set $woken.
wait_for() {
    woken=1
    while [ -n "$woken" ]; do
        woken=
        wait "$1" 2>/dev/null
        code=$?
    done
}

# Runs the arguments through `run`, and sets $code. Fails if the fallback is to start the container.
through_run() {
    if [ "$wants_view" = true ]; then
        "${prefix[@]}" "${run[@]}" "${hadoop_cgroups[@]}" -- "$@"
        code=$?
        return 0
    fi
    local runner deadline children
    (
        trap - INT QUIT
        exec "${prefix[@]}" "${run[@]}" "${hadoop_cgroups[@]}" -- /bin/bash "$0" claim "$@"
    ) <&0 &
    runner=$!
    read_clock
    deadline=$((now + patience_centiseconds))
    while [ ! -e "$claim_file" ] && kill -0 "$runner" 2>/dev/null && ((now < deadline)); do
        command -p sleep 0.02
        read_clock
    done
    if ! claim && [ -e "$claim_file" ]; then
        wait_for "$runner"
        return 0
    fi
    if kill -0 "$runner" 2>/dev/null; then
        read -ra children 2>/dev/null <"/proc/$runner/task/$runner/children"
        kill -KILL "$runner" "${children[@]}" 2>/dev/null
        wait_for "$runner"
        echo "The daemon did not answer in time." >"$diagnostics_file"
    else
        wait_for "$runner"
        echo "yarn-sysfs run exited with $code." >>"$diagnostics_file"
    fi
    return 1
}

# Runs the arguments as stock Hadoop would, and sets $code.
fall_back() {
    command -p mv -f "$diagnostics_file" "$fallback_file"
    [ ! -e "$stop_file" ] || finish 143
    write_file "$adoption_file" "$(printf '%s\n' "${run[@]}" "${hadoop_cgroups[@]}")"
    "${prefix[@]}" "$@"
    code=$?
}

# `run` kills what is left when `inside` ends. YARN allows those processes a
# TERM and some time first, and a JVM under a shell needs both for its hooks.
let_the_rest_finish() {
    local group=$1 waited
    # Whoever is stopping the container has sent the TERM already.
    [ -e "$stop_file" ] || kill -TERM -- "-$group" 2>/dev/null
    for ((waited = 0; waited < kill_delay_ms; waited += 50)); do
        kill -0 -- "-$group" 2>/dev/null || return
        command -p sleep 0.05
    done
}

# Standard error is a pipe to the NodeManager, which may have been restarted.
trap woken=1 PIPE

prefix=()
hadoop_cgroups=()
case ${1-outside} in
outside)
    write_file "$wrapper_pid_file" $$
    through_run /bin/bash "$0" inside || fall_back /bin/bash "$0" session
    finish "$code"
    ;;
claim)
    shift
    claim || exit 125
    exec "$@"
    ;;
inside)
    # A background job would otherwise ignore INT and QUIT, and lose its input.
    (trap - INT QUIT && exec /bin/bash "$0" session) <&0 &
    group=$!
    # `container stop` signals only this process.
    trap 'woken=1; : >"$stop_file"; kill -TERM -- "-$group" 2>/dev/null' TERM
    wait_for "$group"
    let_the_rest_finish "$group"
    exit "$code"
    ;;
session)
    # YARN may have given up on the container while `run` waited for the daemon.
    [ ! -e "$stop_file" ] || exit 143
    write_file "$pid_file" $$ || exit
    exec "$(command -pv setsid)" /bin/bash "$program"
    ;;
launcher)
    shift
    # Java sends this to a child whose thread is interrupted. It could not signal container-executor.
    trap woken=1 TERM
    # Hadoop's `nice` and `numactl` go in front of `run`, and their settings are inherited.
    while [ $# -gt 0 ] && [ "$1" != "$program" ]; do
        prefix+=("$1")
        shift
    done
    # A site's own runtime may start another program.
    [ $# -gt 0 ] || exec "${prefix[@]}"
    write_file "$wrapper_pid_file" $$
    # container-executor moves the job to these: cgroups=DIR/cgroup.procs%DIR/cgroup.procs
    for argument; do
        [[ $argument == cgroups=* ]] || continue
        IFS=% read -ra files <<<"${argument#cgroups=}"
        for file in "${files[@]}"; do
            [ "$file" = none ] || hadoop_cgroups+=("--hadoop-cgroup=${file%/*}")
        done
    done
    through_run "$@" || fall_back "$@"
    finish "$code"
    ;;
esac
