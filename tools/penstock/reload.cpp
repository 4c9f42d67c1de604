// penstock reload and penstock mode.
#include <sys/socket.h>

#include <iostream>

#include <nlohmann/json.hpp>

#include "daemon/rpc/protocol.h"
#include "daemon/support/strings.h"
#include "tools/penstock/output.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

bool is_served_by(const std::filesystem::path &path, pid_t pid) {
    const Descriptor socket(
        checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "cannot make a socket"));
    const sockaddr_un address = socket_address(path);
    ucred server{};
    socklen_t size = sizeof(server);
    return ::connect(socket.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)) == 0 &&
           ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &server, &size) == 0 && server.pid == pid;
}

// A service manager knows the daemon's process. It cannot take the name from the policy file, which may now be broken.
std::string instance_of_process(const std::string &typed) {
    const pid_t pid = parse_number<pid_t>(typed).value_or(0);
    if (pid <= 0) throw UsageError("--pid takes the process id of penstockd, not " + in_quotes(typed));
    std::error_code no_folder;
    for (const auto &entry : std::filesystem::directory_iterator(socket_path("").parent_path(), no_folder)) {
        if (entry.path().extension() == ".sock" && is_served_by(entry.path(), pid)) return entry.path().stem();
    }
    throw DaemonNotRunning("process " + typed + " is not a running penstockd whose socket you may use");
}

void reload(const Arguments &arguments) {
    const std::string instance =
        arguments.has("--pid") ? instance_of_process(arguments.get("--pid")) : arguments.instance;
    const nlohmann::json warnings = Remote(instance, "reload", nlohmann::json::object()).result();
    for (const nlohmann::json &warning : warnings) warn(warning);
    std::cout << "the policy is reloaded\n";
}

void set_mode(const Arguments &arguments) {
    const std::string &mode = arguments.get("MODE");
    if (mode != "observe" && mode != "enforce") throw UsageError("the mode is observe or enforce, not " + mode);
    print_answer(arguments, "mode", {{"mode", mode}});
}

const CommandTable table{
    {.name = "reload",
     .summary = "Read the policy file again and apply it in one step",
     .parameters = {{"--pid", "Choose the instance by its daemon's process id, in place of --name"}},
     .run = reload},
    {.name = "mode",
     .summary = "Switch between enforcing the policy and only observing",
     .parameters = {{"MODE", "observe or enforce", Takes::required_value}},
     .run = set_mode},
};

} // namespace
} // namespace penstock
