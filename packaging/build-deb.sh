#!/bin/bash
# Usage: build-deb.sh TREE VERSION FOLDER
# Makes a Debian package in FOLDER from a TREE that `make install PREFIX=/usr` has filled.
set -euo pipefail
umask 022

tree=$(realpath "$1")
version=$2
folder=$3
here=$(dirname "$(realpath "$0")")
programs=("$tree/usr/bin/penstock" "$tree/usr/sbin/penstockd")

# dpkg-shlibdeps insists on being in a source package.
dependencies() {
    local source
    source=$(mktemp --directory)
    mkdir "$source/debian"
    touch "$source/debian/control"
    (cd "$source" && dpkg-shlibdeps -O --warnings=0 "${programs[@]}") | sed 's/^shlibs:Depends=//'
    rm -r "$source"
}

llvm-strip-19 "${programs[@]}"
find "$tree/usr/share/man" -type f -exec gzip -9n {} +
# Debian 12's systemd owns /lib/systemd, and its packages must name that path.
mkdir "$tree/lib"
mv "$tree/usr/lib/systemd" "$tree/lib/"
mkdir -p "$tree/etc/penstock" "$tree/DEBIAN"

# The next version's preinst reads layout-version to learn whether the upgrade needs a detach.
layout_version=$(grep --only-matching --perl-regexp 'LAYOUT_VERSION = \K\d+' "$here/../include/penstock/state.h")
install -D -m 755 "$here/debian/upgrade" "$tree/usr/lib/penstock/upgrade"
echo "$layout_version" >"$tree/usr/lib/penstock/layout-version"

install -m 755 "$here"/debian/{preinst,postinst,prerm,postrm} "$tree/DEBIAN"
sed -i -e "s/@VERSION@/$version/" -e "s/@LAYOUT_VERSION@/$layout_version/" "$tree/DEBIAN"/*
depends=$(dependencies)
sed -e "s/@VERSION@/$version/" -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
    -e "s/@SIZE@/$(du -sk "$tree" | cut -f1)/" -e "s/@DEPENDS@/$depends/" \
    "$here/debian/control" >"$tree/DEBIAN/control"
(cd "$tree" && find lib usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
chmod -R go=rX "$tree"
dpkg-deb --root-owner-group -Zgzip --build "$tree" "$folder"
