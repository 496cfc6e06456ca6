#!/bin/sh
# Keeps one lab host running across its reboots. Call it in a mount namespace of its own, so that
# the overlay goes when it does.
set -eu
folder=$1 machine=$2 bridge=$3

mount -t overlay overlay \
    -o "lowerdir=$folder/base,upperdir=$folder/upper,workdir=$folder/work" "$folder/root"

# nspawn splits the cgroup it starts in, and cannot start in one that is already split.
unified=/sys/fs/cgroup
[ -e $unified/cgroup.controllers ] || unified=/sys/fs/cgroup/unified
own=$(sed -n 's/^0:://p' /proc/self/cgroup)

boots=0
while :; do
    boots=$((boots + 1))
    ip link delete "vb-$machine" 2>/dev/null || true
    status=0
    (
        for tree in $unified /sys/fs/cgroup/systemd; do
            [ -d "$tree$own" ] || continue
            mkdir -p "$tree$own/boot$boots"
            echo 0 > "$tree$own/boot$boots/cgroup.procs"
        done
        SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_NSPAWN_LOCK=0 exec systemd-nspawn --boot \
            --directory="$folder/root" --machine="$machine" --register=no --keep-unit \
            --console=passive --link-journal=no --resolv-conf=off --timezone=off \
            --network-bridge="$bridge" --system-call-filter='@keyring bpf' \
            --bind="$folder/docker:/var/lib/docker" --bind="$folder/containerd:/var/lib/containerd"
    ) || status=$?
    # 133 is how nspawn reports a reboot.
    [ $status = 133 ] || exit $status
done
