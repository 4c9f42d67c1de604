// One machine of the lab: a network namespace, and ways to act inside it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tests/support/process.h"

namespace penstock::lab {

inline constexpr std::uint16_t APP_PORT = 8080;

struct Endpoint {
    std::string address;
    std::uint16_t port = APP_PORT;

    std::string text() const; // "198.18.2.2:8080" or "[2001:db8:2::2]:8080"
    std::string url(const std::string &path = "") const;
    bool operator==(const Endpoint &) const = default;
};

std::ostream &operator<<(std::ostream &stream, const Endpoint &endpoint);

// Host number N has 198.18.N.2/24 and 2001:db8:N::2/64 on `eth0`. The router has .1 and ::1 on `to_NAME`.
class Host {
public:
    Host(std::string name, int number, int process_namespace);

    const std::string &name() const { return name_; } // also for `ip -n NAME` and `netns NAME`
    int number() const { return number_; }
    std::string ipv4(int last = 2) const;
    std::string ipv6(int last = 2) const;
    Endpoint at(std::uint16_t port = APP_PORT) const { return {ipv4(), port}; }
    Endpoint at6(std::uint16_t port = APP_PORT) const { return {ipv6(), port}; }

    // Gives the host ipv4(last) and ipv6(last) too. Returns the former.
    std::string add_address(int last) const;

    // Calls `job` with this thread inside the host. Sockets and threads that it makes stay there.
    void inside(const std::function<void()> &job) const;
    Descriptor socket(int domain, int type, int protocol = 0) const;

    Process start(const Arguments &arguments) const;
    Outcome run(const Arguments &arguments, std::string_view input = {}) const;

    // Runs a shell script and returns what it printed. Throws if any command in it fails.
    std::string sh(const std::string &script, std::string_view input = {}) const;

    // Runs curl --silent --show-error, with no proxy and no settings of the user's.
    Outcome curl(const Arguments &arguments) const;

    void sysctl(const std::string &name, const std::string &value) const; // "net.ipv4.tcp_sack"

    // Replaces the nftables rules on one hook (family inet): firewall("input", {"tcp dport 6379 drop"}).
    void firewall(const std::string &hook, const std::vector<std::string> &rules,
                  const std::string &type = "filter") const;

    bool listens_on(std::uint16_t port) const;
    void wait_for_port(std::uint16_t port) const;

    // A counter by the name that nstat gives it, such as "TcpInCsumErrors".
    std::uint64_t statistic(const std::string &name) const;

private:
    std::string name_;
    int number_;
    int process_namespace_;
    Descriptor network_namespace_;
};

} // namespace penstock::lab
