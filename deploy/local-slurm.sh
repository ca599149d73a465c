#!/usr/bin/env bash
# A real Slurm on one machine, bound to loopback, for trying and testing --cluster.
#
#   sudo apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
#   deploy/local-slurm.sh start /tmp/slurm && export SLURM_CONF=/tmp/slurm/slurm.conf
#   deploy/local-slurm.sh stop /tmp/slurm
#
# It has three nodes that each claim 8 CPUs and 16 GB, whatever the machine has. Jobs run in the
# partition "main" and wait for ever in "stuck". It needs no systemd and touches nothing outside DIR.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "local-slurm: $*" >&2
    exit 1
}

# Repeat a command until it succeeds, for up to 30 s.
await() {
    for _ in {1..150}; do
        "$@" && return
        sleep 0.2
    done
    return 1
}

nodes_idle() { [[ $(sinfo -h -p main -t idle -o %D 2>/dev/null) == 3 ]]; }
queue_empty() { [[ -z $(squeue -h 2>/dev/null) ]]; }

# Whether the daemon of a pid file lives. After a reboot its number may be another process's.
alive() {
    local daemon
    daemon=$(basename "$1" .pid)
    [[ -s $1 ]] && grep -qsa "${daemon%-*}" "/proc/$(<"$1")/cmdline" &&
        grep -qsazxF "SLURM_CONF=$SLURM_CONF" "/proc/$(<"$1")/environ"
}
gone() { ! alive "$1"; }

# The first of four free ports, below the range that the system hands out by itself.
free_ports() {
    local port
    while port=$((20000 + RANDOM % 10000)); do
        grep -qE ":($(printf '%04X|' "$port" $((port + 1)) $((port + 2)))$(printf %04X $((port + 3)))) " \
            /proc/net/tcp || break
    done
    echo "$port"
}

configure() {
    local port
    port=$(free_ports)
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host($address)
SlurmctldPort=$port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$dir/munge.sock
# Listen on the host name's address alone.
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny

StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool-%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd-%n.log
MailProg=/bin/true

# No cgroups, so memory is counted but not enforced.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=5

SlurmdParameters=config_overrides
NodeName=n[1-3] NodeHostname=$host NodeAddr=$address Port=[$((port + 1))-$((port + 3))] CPUs=8 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=1-0 State=UP
PartitionName=stuck Nodes=ALL State=DOWN
CONF
}

start() {
    for program in munged slurmctld slurmd sbatch; do
        command -v $program >/dev/null || fail "$program is missing: install slurmctld slurmd slurm-client munge"
    done
    [[ $dir =~ ^[[:alnum:]/._-]{1,90}$ ]] || fail "choose a short, plain path: $dir must hold a socket"
    host=$(hostname -s)
    address=$(getent ahostsv4 "$host" | awk '{print $1}' | sort -u) || true
    [[ $address =~ ^127(\.[0-9]+){3}$ ]] ||
        fail "Slurm would listen on the address of '$host', which is not loopback; map it to 127.0.0.1 in /etc/hosts"
    [[ -f $dir/munge.key || -z $(ls -A "$dir" 2>/dev/null) ]] || fail "$dir holds something else"
    gone "$dir/slurmctld.pid" || fail "it is already running in $dir"

    mkdir -p "$dir"/{state,spool-n1,spool-n2,spool-n3}
    chmod 755 "$dir"
    (umask 077 && head -c 1024 /dev/urandom >"$dir/munge.key")
    configure
    trap stop EXIT
    munged --key-file="$dir/munge.key" --socket="$dir/munge.sock" --pid-file="$dir/munged.pid" \
        --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
    slurmctld -c
    for node in n1 n2 n3; do slurmd -N $node; done
    await nodes_idle || fail "the nodes did not come up; see the logs in $dir"
    trap - EXIT
    echo "export SLURM_CONF=$SLURM_CONF"
}

stop() {
    if alive "$dir/slurmctld.pid"; then
        squeue -h -o %i | xargs -r scancel || true
        await queue_empty || echo "local-slurm: some jobs did not end" >&2
    fi
    for file in "$dir"/slurmd-*.pid "$dir/slurmctld.pid" "$dir/munged.pid"; do
        if alive "$file"; then
            kill "$(<"$file")"
            await gone "$file" || fail "the process in $file did not stop"
        fi
    done
}

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || fail "usage: $0 start|stop DIR"
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf
"$1"
