// The control socket.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <list>
#include <optional>
#include <thread>

#include "daemon/rpc/exchange.h"
#include "daemon/support/system.h"

namespace penstock {

// Nothing for the empty name. Throws if there is no such group.
std::optional<gid_t> find_control_group(const std::string &name);

// The `control` thread accepts callers, and each gets a `command` thread. Any thread may call allow_group(); the rest
// belongs to the main thread.
class ControlServer {
public:
    // Takes the place of any socket at `path`, so hold the instance's lock. Until open(), connections are refused.
    ControlServer(std::filesystem::path path, const Handlers &handlers);
    ~ControlServer();

    // Lets only the daemon's own user and the members of `group` connect.
    void allow_group(std::optional<gid_t> group);

    void open();

    // Hangs up on every command, and waits for the handlers to notice.
    void close();

private:
    struct Caller {
        Descriptor socket;
        std::atomic<bool> finished = false;
        std::jthread thread;
    };

    void accept_callers(const std::stop_token &stop);
    void serve(int socket) const;

    std::filesystem::path path_;
    const Handlers &handlers_;
    Descriptor listener_;
    std::list<Caller> callers_; // belongs to the `control` thread until that has ended
    std::jthread acceptor_;
};

} // namespace penstock
