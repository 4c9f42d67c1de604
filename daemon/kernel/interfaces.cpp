// The network interfaces of the calling thread's namespace.
#include "daemon/kernel/interfaces.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <sys/stat.h>

#include <linux/rtnetlink.h>

#include "daemon/kernel/netlink.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

std::vector<Interface> ask_for_interfaces(uint16_t flags, unsigned index) {
    std::vector<Interface> found;
    NetlinkRequest request(RTM_GETLINK, flags, ifinfomsg{.ifi_index = static_cast<int>(index)});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the interfaces", [&](NetlinkData reply) {
        const auto header = reply.as<ifinfomsg>();
        const NetlinkData attributes = reply.after<ifinfomsg>();
        found.push_back({.index = static_cast<unsigned>(header.ifi_index),
                         .name = attributes[IFLA_IFNAME].text(),
                         .is_loopback = header.ifi_type == ARPHRD_LOOPBACK,
                         .is_ethernet = header.ifi_type == ARPHRD_ETHER,
                         .kind = attributes[IFLA_LINKINFO][IFLA_INFO_KIND].text()});
    });
    return found;
}

uint64_t inode_of(const std::string &path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

std::vector<std::string> paths_of_network_namespaces() {
    glob_t matches{};
    ::glob("{/run/netns/*,/proc/[0-9]*/ns/net}", GLOB_BRACE | GLOB_NOSORT, nullptr, &matches);
    std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    ::globfree(&matches);
    return paths;
}

} // namespace

std::optional<Interface> find_interface(const std::string &name) {
    const unsigned index = ::if_nametoindex(name.c_str());
    if (!index && errno == ENODEV) return std::nullopt;
    checked(index ? 0 : -1, "cannot look up the interface " + name);
    return ask_for_interfaces(0, index).at(0);
}

std::vector<Interface> list_interfaces() { return ask_for_interfaces(NLM_F_DUMP, 0); }

uint64_t current_network_namespace() { return inode_of("/proc/thread-self/ns/net"); }

bool enter_network_namespace(uint64_t inode) {
    if (inode == current_network_namespace()) return true;
    return std::ranges::any_of(paths_of_network_namespaces(), [&](const std::string &path) {
        if (inode_of(path) != inode) return false;
        const Descriptor handle(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
        return ::setns(handle.get(), CLONE_NEWNET) == 0;
    });
}

} // namespace penstock
