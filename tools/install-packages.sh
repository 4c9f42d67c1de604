#!/bin/bash
# Installs those of the named Debian packages that are missing, and starts no service.
set -euo pipefail

missing=()
for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
    echo "Root is needed to install: ${missing[*]}" >&2
    exec sudo "$0" "${missing[@]}"
fi

# Debian starts a server as soon as it is installed, unless this file forbids it.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
fi

enabled_services() { find /etc/systemd/system -path '*/multi-user.target.wants/*.service' 2>/dev/null | sort; }
enabled_before=$(enabled_services || true)

export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet=2
apt-get install --yes --quiet --no-install-recommends "${missing[@]}"

# The tests run servers of their own, so those that came just now should not start at boot either.
comm -13 <(echo "$enabled_before") <(enabled_services) | xargs --no-run-if-empty rm
