// Where the control socket is.
#include "daemon/rpc/protocol.h"

#include <sys/socket.h>

namespace penstock {

std::filesystem::path socket_path(const std::string &instance) { return "/run/penstock/" + instance + ".sock"; }

sockaddr_un socket_address(const std::filesystem::path &path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.native().size() >= sizeof(address.sun_path)) {
        throw std::runtime_error(path.string() + " is too long for a socket; choose a shorter name");
    }
    path.native().copy(address.sun_path, sizeof(address.sun_path));
    return address;
}

} // namespace penstock
