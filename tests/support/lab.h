// A small private network for one test.
//
//     client ── router ── server
//                 └────── any further hosts
#pragma once

#include <list>

#include "tests/support/files.h"
#include "tests/support/host.h"
#include "tests/support/sandbox.h"

namespace penstock::lab {

// Make it first, as a local or a fixture's member, and only one at a time. The test's own thread is then inside
// `server`. Without root, making one skips the test.
class Lab {
    Sandbox sandbox_;
    std::list<Host> hosts_;

public:
    Lab();

    // A host with its own link to the router. The name has at most 12 characters.
    Host &add_host(const std::string &name);

    // A host with only `lo`, for the test to wire up.
    Host &add_unlinked_host(const std::string &name);

    // Gives an unlinked host an `eth0`, whose other end is `to_NAME` in `gateway`.
    static void link(const Host &host, const Host &gateway);

    Host &router, &client, &server;
};

} // namespace penstock::lab
