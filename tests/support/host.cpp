// One machine of the lab.
#include "tests/support/host.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <algorithm>
#include <sstream>

#include "tests/support/files.h"
#include "tests/support/sandbox.h"

namespace penstock::lab {

std::string Endpoint::text() const {
    const bool is_ipv6 = address.find(':') != std::string::npos;
    return (is_ipv6 ? "[" + address + "]" : address) + ":" + std::to_string(port);
}

std::string Endpoint::url(const std::string &path) const { return "http://" + text() + path; }

std::ostream &operator<<(std::ostream &stream, const Endpoint &endpoint) { return stream << endpoint.text(); }

Host::Host(std::string name, int number, int process_namespace)
    : name_(std::move(name)), number_(number), process_namespace_(process_namespace) {
    const Visit restore("net", current_namespace("net").get());
    checked(unshare(CLONE_NEWNET), "cannot make the host " + name_);
    network_namespace_ = current_namespace("net");

    const std::string known_as = "/run/netns/" + name_;
    write_file(known_as, "");
    checked(mount("/proc/thread-self/ns/net", known_as.c_str(), nullptr, MS_BIND, nullptr), "cannot name " + name_);

    sysctl("net.ipv6.conf.default.accept_dad", "0"); // so that addresses work at once
    sh("ip link set lo up");
}

std::string Host::ipv4(int last) const { return "198.18." + std::to_string(number_) + "." + std::to_string(last); }
std::string Host::ipv6(int last) const { return "2001:db8:" + std::to_string(number_) + "::" + std::to_string(last); }

std::string Host::add_address(int last) const {
    // A deprecated address is never chosen as a source unless a socket asks for it.
    sh("ip address add " + ipv4(last) + "/24 dev eth0; ip address add " + ipv6(last) +
       "/64 dev eth0 nodad preferred_lft 0");
    return ipv4(last);
}

void Host::inside(const std::function<void()> &job) const {
    const Visit visit("net", network_namespace_.get());
    job();
}

Descriptor Host::socket(int domain, int type, int protocol) const {
    const Visit visit("net", network_namespace_.get());
    return Descriptor(checked(::socket(domain, type | SOCK_CLOEXEC, protocol), "cannot make a socket in " + name_));
}

Process Host::start(const Arguments &arguments) const {
    const Visit network("net", network_namespace_.get());
    const Visit processes("pid", process_namespace_);
    return Process(arguments, [] {
        if (unshare(CLONE_NEWNS) || mount("proc", "/proc", "proc", 0, nullptr)) _exit(126);
    });
}

Outcome Host::run(const Arguments &arguments, std::string_view input) const {
    Process process = start(arguments);
    process.write(input);
    return process.finish();
}

std::string Host::sh(const std::string &script, std::string_view input) const {
    const Outcome outcome = run({"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n" + script}, input);
    if (outcome.status != 0) throw std::runtime_error("in " + name_ + ", `" + script + "` failed: " + outcome.err);
    return outcome.out;
}

Outcome Host::curl(const Arguments &arguments) const {
    Arguments command{"curl", "--disable", "--silent", "--show-error", "--noproxy", "*"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run(command);
}

void Host::sysctl(const std::string &name, const std::string &value) const {
    std::string path = "/proc/sys/" + name;
    std::ranges::replace(path, '.', '/');
    inside([&] { write_file(path, value); });
}

void Host::firewall(const std::string &hook, const std::vector<std::string> &rules, const std::string &type) const {
    const std::string table = "inet " + type + "_" + hook;
    std::string script = "add table " + table + "\nflush table " + table + "\n";
    script += "add chain " + table + " rules { type " + type + " hook " + hook + " priority 0; }\n";
    for (const std::string &rule : rules)
        script.append("add rule ").append(table).append(" rules ").append(rule) += '\n';
    sh("nft -f -", script);
}

bool Host::listens_on(std::uint16_t port) const { return !sh("ss -Hltn sport = " + std::to_string(port)).empty(); }

void Host::wait_for_port(std::uint16_t port) const {
    wait_for("port " + std::to_string(port) + " of " + name_, [&] { return listens_on(port); });
}

std::uint64_t Host::statistic(const std::string &name) const {
    std::istringstream report(sh("nstat --ignore --noupdate --zeros " + name));
    std::string source, reported;
    std::uint64_t value = 0;
    if (!(report >> source >> reported >> value)) throw std::runtime_error("nstat has no counter " + name);
    return value;
}

} // namespace penstock::lab
