// penstock detach.
#include <iostream>
#include <thread>

#include <nlohmann/json.hpp>

#include "daemon/datapath/detach.h"
#include "daemon/datapath/pins.h"
#include "daemon/rpc/protocol.h"
#include "daemon/support/printable.h"
#include "tools/penstock/output.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto stopping_time_max = 20s; // twice what the daemon allows itself

std::chrono::microseconds wait_of(const Arguments &arguments) {
    if (!arguments.has("--wait")) return 30s;
    const std::string &text = arguments.get("--wait");
    return text == "0" || text == "0s" ? 0s : arguments.duration("--wait");
}

bool is_busy(const std::string &instance) try {
    const Pins lock(instance);
    return false;
} catch (const InstanceBusy &) {
    return true;
}

// A daemon that is still starting, or already stopping, does not answer.
bool ask_to_stop(const std::string &instance) try {
    Remote(instance, "stop", nlohmann::json::object()).result();
    return true;
} catch (const std::runtime_error &) {
    return false;
}

void stop_daemon(const std::string &instance) {
    if (!is_busy(instance)) return;
    const auto deadline = std::chrono::steady_clock::now() + stopping_time_max;
    for (bool asked = false; is_busy(instance); std::this_thread::sleep_for(20ms)) {
        if (std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error("penstockd did not stop, or another detach is under way; nothing was removed");
        }
        asked = asked || ask_to_stop(instance);
    }
    std::cout << "Stopped penstockd.\n" << std::flush;
}

void report(const std::string &instance, const Detached &result) {
    if (!result.warning.empty()) warn(result.warning);
    if (!result.had_pins && result.interfaces.empty()) {
        std::cout << "Nothing to detach: the instance " << printable(instance) << " is not attached.\n";
        return;
    }
    for (const std::string &interface : result.interfaces)
        std::cout << "Detached from " << printable(interface) << ".\n";
    std::cout << "Edited connections: " << result.closed << " closed, " << result.reset << " reset.\n";
}

void detach(const Arguments &arguments) {
    const auto wait = wait_of(arguments);
    stop_daemon(arguments.instance);
    const Detached result = detach_instance(arguments.instance, wait);
    std::filesystem::remove(socket_path(arguments.instance)); // a daemon that crashed has left it
    report(arguments.instance, result);
}

const CommandTable table{
    {.name = "detach",
     .summary = "Stop the daemon and remove the instance's programs, pins and links; keep its database",
     .parameters = {{"--wait", "How long edited connections get to fall idle before they are reset (default: 30s)"}},
     .run = detach}};

} // namespace
} // namespace penstock
