// Runs a command in the daemon.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "daemon/support/system.h"
#include "daemon/support/text_decoder.h"

namespace penstock {

struct DaemonNotRunning : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// What to tell the user when this program and the daemon cannot read each other's messages.
std::string version_mismatch_error();

// One command's request and answer. Reading the answer throws if the daemon's handler failed. Stdout is flushed before
// each wait for the daemon.
class Remote {
public:
    // Throws DaemonNotRunning. `arguments` is an object.
    Remote(const std::string &instance, const std::string &command, const nlohmann::json &arguments);

    // Passes stdin on, as UTF-8, to the handler's read_input() while the answer is being read.
    void pass_stdin() { reads_stdin_ = true; }

    // Each of these reads the whole answer.
    void for_each(const std::function<void(const nlohmann::json &)> &visit);
    void for_each_serialized(const std::function<void(std::string_view)> &visit);
    nlohmann::json result(); // the last item, or null
    void print_json_list();

private:
    void read_stdin();
    void send_some();
    void receive_some();
    void transfer();

    Descriptor socket_;
    std::string unsent_, received_;
    TextDecoder decoder_;
    bool reads_stdin_ = false;
    bool sending_ = true;
};

} // namespace penstock
