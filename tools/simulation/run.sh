#!/bin/sh
# run.sh PROGRAM [OPTION...]: runs the simulation beside an empty Redis, in namespaces that end with it. Needs no root.
set -eu

if [ $$ -ne 1 ]; then
    exec unshare --user --map-root-user --net --pid --fork --kill-child "$0" "$@"
fi

ip link set lo up
redis-server --save '' --dir /proc --loglevel warning >/dev/null &
until redis-cli ping >/dev/null 2>&1; do
    kill -0 $!
    sleep 0.1
done
"$@"
