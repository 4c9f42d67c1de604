// The kinds of load that wrk cannot make. Each prints what it measured as a line of JSON.
#pragma once

#include <chrono>
#include <string>

namespace penstock::bench {

using Clock = std::chrono::steady_clock;

struct Target {
    std::string address; // IPv4
    int port;
    std::string request;
};

// Requests at random times, `rate` a second on average. Each is timed from when it was due, not from when it was sent,
// so that a stalled server cannot hide its stall by holding up the client.
void run_steady(const Target &target, int connections, double rate, std::chrono::seconds duration);

// For each line of stdin, makes one request on each of `connections`, which stay open until stdin ends.
void run_hold(const Target &target, int connections);

// Copies of one Ethernet frame, as fast as they can be sent: out of an interface, or into a tap.
void flood_link(const std::string &interface, const std::string &frame, std::chrono::seconds duration);
void flood_tap(const std::string &interface, const std::string &frame, std::chrono::seconds duration);

} // namespace penstock::bench
