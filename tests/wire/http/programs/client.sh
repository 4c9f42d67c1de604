#!/bin/sh
# Makes the calls of the interoperation test with curl.
set -eu
base=$1
file=$2

call() {
    path=$1
    shift
    curl --disable --silent --show-error --noproxy '*' --output "$file.received" \
        --write-out '%{http_code} %header{x-ratelimit-remaining} ' "$@" "$base$path"
    if cmp -s "$file" "$file.received"; then echo file; else wc -c <"$file.received"; fi
}

call /
call /file
call / --data-binary "@$file" --header 'Expect: 100-continue'
call / --data-binary "@$file" --header 'Transfer-Encoding: chunked'
call /
call / --data-binary "@$file" --header 'Expect: 100-continue'
