#!/busybox sh
# The guest's first process. Its root becomes the host's, read-only, with the source tree writable.
# shellcheck shell=sh disable=SC2154 # run.sh sets `tree`, `kernel` and `job` on the kernel's command line
set -e
/busybox mkdir /bin /host
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,cache=loose,$3" "$1" "$2"; }
share root /host ro
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t bpf bpf /host/sys/fs/bpf
mount -t devtmpfs dev /host/dev
mkdir -p /host/dev/pts /host/dev/shm
mount -t devpts devpts /host/dev/pts
ln -s /proc/self/fd /host/dev/fd
ln -s fd/0 /host/dev/stdin
ln -s fd/1 /host/dev/stdout
ln -s fd/2 /host/dev/stderr
mount -t tmpfs run /host/run
mount -t tmpfs tmp /host/tmp
mkdir -p "/host$tree"
share tree "/host$tree" rw

printf '#!/bin/sh\nexec /sbin/modprobe --dirname %s "$@"\n' "$kernel" >/host/run/modprobe
chmod +x /host/run/modprobe
echo /run/modprobe >/host/proc/sys/kernel/modprobe

stty -onlcr
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp
exec switch_root /host /bin/bash -c "cd $tree; bash $job/command; echo \$? >$job/status; busybox poweroff -f"
