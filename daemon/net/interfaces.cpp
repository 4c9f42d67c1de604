// The network interfaces of the calling thread's namespace.
#include "daemon/net/interfaces.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include <thread>

#include "daemon/net/netlink.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

constexpr const char *own_namespace = "/proc/thread-self/ns/net";
constexpr std::chrono::milliseconds lock_interval(10), lock_timeout(3000);
constexpr uint32_t features_max = 256;

// Each ethtool command is a header followed by an array. Returns both as 32-bit words, or zeros on failure.
std::vector<uint32_t> ask_ethtool(const Interface &interface, std::vector<uint32_t> header, size_t array_bytes) {
    std::vector<uint32_t> words = std::move(header);
    words.resize(words.size() + array_bytes / sizeof(uint32_t));
    ifreq request{};
    interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = reinterpret_cast<char *>(words.data());
    if (::ioctl(Netlink(NETLINK_ROUTE).descriptor(), SIOCETHTOOL, &request) < 0) std::ranges::fill(words, 0);
    return words;
}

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

bool has_offload(const Interface &interface, const std::string &feature) {
    constexpr uint32_t block_bits = 32, blocks = features_max / block_bits;
    const auto name_words =
        ask_ethtool(interface, {ETHTOOL_GSTRINGS, ETH_SS_FEATURES, 0}, size_t{features_max} * ETH_GSTRING_LEN);
    const auto state_words =
        ask_ethtool(interface, {ETHTOOL_GFEATURES, blocks}, blocks * sizeof(ethtool_get_features_block));
    const auto *names = reinterpret_cast<const ethtool_gstrings *>(name_words.data());
    const auto *states = reinterpret_cast<const ethtool_gfeatures *>(state_words.data());
    for (size_t bit = 0; bit < names->len; bit++) {
        if (feature != reinterpret_cast<const char *>(&names->data[bit * ETH_GSTRING_LEN])) continue;
        return states->features[bit / block_bits].active >> bit % block_bits & 1;
    }
    return false;
}

Descriptor lock_network_namespace() {
    Descriptor lock(checked(::open(own_namespace, O_RDONLY | O_CLOEXEC), "cannot open the network namespace"));
    for (auto left = lock_timeout; left.count() && ::flock(lock.get(), LOCK_EX | LOCK_NB) < 0; left -= lock_interval) {
        std::this_thread::sleep_for(lock_interval);
    }
    return lock;
}

uint64_t current_network_namespace() { return inode_of(own_namespace); }

bool enter_network_namespace(uint64_t inode) {
    if (inode == current_network_namespace()) return true;
    return std::ranges::any_of(paths_of_network_namespaces(), [&](const std::string &path) {
        if (inode_of(path) != inode) return false;
        const Descriptor handle(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
        return ::setns(handle.get(), CLONE_NEWNET) == 0;
    });
}

} // namespace penstock
