#!/usr/bin/env bash
# Usage: boot.sh ROOT SHARE CGROUP
#
# Boots systemd on a throw-away overlay of ROOT, with SHARE at /share. It has this machine's network, to reach
# the test's API server on loopback, but no right to change it. Killing this process ends all of it.
set -euo pipefail
root=$1 share=$2 cgroup=$3

if [ $$ != 1 ]; then
    echo $$ >"$cgroup/cgroup.procs"
    # In a cgroup namespace, systemd-nspawn needs a PID namespace around it too.
    exec unshare --mount --cgroup --pid --fork --kill-child --mount-proc "$0" "$@"
fi

# SHARE may lie in /run, which is about to be covered.
cd "$share"
mount -t tmpfs tmpfs /run
# The kernel does not mount cgroup2 right on top of itself.
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
mkdir /run/{upper,work,root,share}
mount --no-canonicalize --bind . /run/share
mount -t overlay overlay -o "lowerdir=$root,upperdir=/run/upper,workdir=/run/work" /run/root
echo '127.0.0.1 localhost' >/run/root/etc/hosts
: >/run/root/etc/resolv.conf
# systemd-nspawn's own filter would hide Landlock.
until systemd-nspawn --boot --directory=/run/root --machine=server --register=no --keep-unit --link-journal=no \
    --resolv-conf=off --timezone=off --console=read-only --bind=/run/share:/share \
    --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self'; do
    # That is how it asks for a reboot.
    [ $? = 133 ]
done
