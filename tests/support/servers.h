// Real servers, run inside a host. Each is listening by the time it is returned.
#pragma once

#include "tests/support/host.h"

namespace penstock::lab {

// `server` is the inside of a server block; `http` goes before it in the http block.
Process start_nginx(const Host &host, const std::string &server = R"(location / { return 200 "ok"; })",
                    std::uint16_t port = APP_PORT, const std::string &http = "");

// Empty, saving nothing, and open to every host of the lab. `options` are as on redis-server's command line.
Process start_redis(const Host &host, const Arguments &options = {}, std::uint16_t port = 6379);

// Any other program that listens on `port`.
Process start_server(const Host &host, const Arguments &arguments, std::uint16_t port = APP_PORT);

} // namespace penstock::lab
