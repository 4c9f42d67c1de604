// A small private network for one test.
#include "tests/support/lab.h"

#include <sched.h>

namespace penstock::lab {

namespace {

std::string bring_up(const std::string &device, const Host &subnet, int last) {
    return "address add " + subnet.ipv4(last) + "/24 dev " + device + "\naddress add " + subnet.ipv6(last) +
           "/64 dev " + device + " nodad\nlink set " + device + " up\n";
}

} // namespace

Lab::Lab() : router(add_unlinked_host("router")), client(add_host("client")), server(add_host("server")) {
    Descriptor home;
    server.inside([&] { home = current_namespace("net"); });
    checked(setns(home.get(), 0), "cannot enter the server");
}

Host &Lab::add_unlinked_host(const std::string &name) {
    return hosts_.emplace_back(name, static_cast<int>(hosts_.size()), sandbox_.process_namespace());
}

Host &Lab::add_host(const std::string &name) {
    Host &host = add_unlinked_host(name);
    link(host, router);
    return host;
}

void Lab::link(const Host &host, const Host &gateway) {
    gateway.sysctl("net.ipv4.ip_forward", "1");
    gateway.sysctl("net.ipv6.conf.all.forwarding", "1");

    // Linux takes up to a second to notice a carrier when both ends of a pair have the same index.
    const std::string index = std::to_string(100 + host.number()), device = "to_" + host.name();
    gateway.sh("ip -batch -", "link add " + device + " index " + index + " type veth peer name eth0 netns " +
                                  host.name() + "\n" + bring_up(device, host, 1));
    host.sh("ip -batch -", bring_up("eth0", host, 2) + "route add default via " + host.ipv4(1) +
                               "\nroute add default via " + host.ipv6(1) + "\n");
}

} // namespace penstock::lab
