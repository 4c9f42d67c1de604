#!/bin/bash
# run.sh KERNEL COMMAND...: runs a command as root in this tree, on a kernel from fetch-kernel.sh, under QEMU.
# The guest has no network, and can change no file outside the tree.
set -euo pipefail
tree=$(realpath "$(dirname "$0")/../..")
kernel=$(realpath "$1")
shift

job=$(mktemp --directory "$kernel/job.XXXXXX")
trap 'rm -rf "$job"' EXIT
echo "${@@Q}" >"$job/command"

# Some virtual machines offer /dev/kvm without hardware support, and an ordinary kernel never boots on that.
accelerators=(-accel tcg)
if grep -qwE 'vmx|svm' /proc/cpuinfo; then accelerators=(-accel kvm -accel tcg); fi

share=security_model=none,multidevs=remap
timeout --foreground "${VM_SECONDS:-28800}" qemu-system-x86_64 "${accelerators[@]}" -cpu max -smp 2 -m 4G \
    -nodefaults -display none -serial stdio -no-reboot \
    -virtfs "local,path=/,mount_tag=root,readonly=on,$share" -virtfs "local,path=$tree,mount_tag=tree,$share" \
    -kernel "$kernel/vmlinuz" -initrd "$kernel/initramfs.cpio" \
    -append "console=ttyS0 loglevel=3 panic=-1 oops=panic mitigations=off tree=$tree kernel=$kernel job=$job" </dev/null

[[ -s $job/status ]] || {
    echo "The guest stopped before the command ended." >&2
    exit 1
}
exit "$(<"$job/status")"
