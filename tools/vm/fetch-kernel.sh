#!/bin/bash
# fetch-kernel.sh PACKAGE FOLDER: unpacks the kernel that a Debian metapackage names, and makes an initramfs for it.
set -euo pipefail
PATH=$PATH:/usr/sbin
here=$(dirname "$(realpath "$0")")
metapackage=$1

rm -rf "$2"
mkdir -p "$2"
cd "$2"

# Package lists of our own: the system's may be stale, and only root can renew them.
mkdir -p lists/partial
apt_options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/lists" -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt_options[@]}" --quiet=2 update
package=$(apt-cache "${apt_options[@]}" depends "$metapackage" | awk '$1 == "Depends:" { print $2; exit }')
release=${package#linux-image-}
apt-get "${apt_options[@]}" --quiet=2 download "$package"
dpkg-deb --extract ./*.deb .
[[ -e lib ]] || ln -s usr/lib lib
rm -r ./*.deb lists lib/modules/*/kernel/{sound,drivers/{gpu,media,net/{ethernet,wireless}}}
depmod --basedir . "$release"

mkdir -p initramfs/modules
cp /bin/busybox initramfs/
cp "$here/initramfs-init.sh" initramfs/init
# Other modules load on demand, but tun has no device file until it is loaded.
modprobe --dirname "$PWD" --set-version "$release" --show-depends --all virtio_pci 9pnet_virtio 9p tun |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | nl --number-format=rz |
    while read -r order module; do xz --decompress --force --stdout "$module" >"initramfs/modules/$order.ko"; done
(cd initramfs && find . | cpio --quiet --create --format=newc) >initramfs.cpio
mv "boot/vmlinuz-$release" vmlinuz
