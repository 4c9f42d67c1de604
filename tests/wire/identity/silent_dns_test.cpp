// Neither a stop nor a reload waits for a name server that never answers.
#include <netinet/in.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <array>

#include "tests/wire/identity/fixture.h"

namespace penstock::lab {
namespace {

class SilentDns : public IdentityTest, public testing::WithParamInterface<const char *> {
protected:
    // A lookup takes 450 s to give up, so whatever waits for one makes the test time out.
    SilentDns() {
        const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(53), .sin_addr = {htonl(INADDR_LOOPBACK)}};
        checked(::bind(name_server.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)), "bind");
        const std::string server = "nameserver 127.0.0.1\n";
        const std::string file =
            scratch_file("resolv.conf", server + server + server + "options timeout:30 attempts:5\n");
        checked(::mount(file.c_str(), "/etc/resolv.conf", nullptr, MS_BIND, nullptr), "cannot cover resolv.conf");
    }

    void start_looking_up() {
        penstock.write_policy(policy(GetParam()));
        penstock.start_under({"env", "no_proxy=*"});
        call_with("unknown");
        std::array<char, 512> query;
        wait_for("a query", [&] { return ::recv(name_server.get(), query.data(), query.size(), MSG_DONTWAIT) > 0; });
    }

    Descriptor name_server = lab.server.socket(AF_INET, SOCK_DGRAM);
};

TEST_P(SilentDns, HoldsUpNoStop) {
    start_looking_up();
    EXPECT_EQ(penstock.stop(), 0);
}

TEST_P(SilentDns, HoldsUpNoReload) {
    start_looking_up();
    penstock.reload(policy(std::string("cache = \"1m\"\n") + GetParam()));
    penstock.reload(policy("registered = true\n"));
    EXPECT_EQ(penstock.stop(), 0);
}

constexpr std::array names{"Jwks", "Introspection", "Redirects"};

INSTANTIATE_TEST_SUITE_P(
    Names, SilentDns,
    testing::Values("[identity.jwt]\njwks = \"http://login.test/keys\"\norg_claim = \"org\"\n",
                    "[identity.introspection]\nurl = \"http://login.test/\"\norg_field = \"org\"\n",
                    "registered = true\n[redirect]\nhosts = [\"http://a.test\", \"http://b.test\"]\n"),
    [](const auto &info) { return names.at(info.index); });

} // namespace
} // namespace penstock::lab
