// The control command against a daemon of another version, whose answers it cannot read.
#include <sys/socket.h>

#include <array>

#include "daemon/rpc/protocol.h"
#include "tests/support/files.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {
namespace {

// Plays the daemon, on a control socket in the lab's private /run.
class OtherVersion : public WireTest {
protected:
    OtherVersion() {
        const std::filesystem::path path = socket_path("default");
        std::filesystem::create_directories(path.parent_path());
        const sockaddr_un address = socket_address(path);
        checked(::bind(listener_.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)), "bind");
        checked(::listen(listener_.get(), 1), "listen");
        const timeval timeout{.tv_sec = 30};
        checked(::setsockopt(listener_.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), "setsockopt");
    }

    Outcome run(Arguments command, std::string_view answer) {
        command.insert(command.begin(), built("penstock"));
        Process process = lab.server.start(command);
        process.close_input();
        const Descriptor caller(checked(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
        std::array<char, 1024> request{};
        while (::recv(caller.get(), request.data(), request.size(), 0) > 0) continue;
        checked(::send(caller.get(), answer.data(), answer.size(), MSG_NOSIGNAL), "send");
        return process.finish();
    }

    void expect_advice(const Arguments &command, std::string_view answer) {
        const Outcome outcome = run(command, answer);
        EXPECT_EQ(outcome.status, 1) << outcome;
        EXPECT_NE(outcome.err.find("probably another version"), std::string::npos) << outcome;
        EXPECT_NE(outcome.err.find("restart the daemon"), std::string::npos) << outcome;
        EXPECT_EQ(outcome.err.find("json"), std::string::npos) << outcome;
    }

private:
    Descriptor listener_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

TEST_F(OtherVersion, IsNamedWhenAnAnswerLacksAKey) {
    for (const Arguments &command : std::vector<Arguments>{{"status"},
                                                           {"top"},
                                                           {"events"},
                                                           {"reload"},
                                                           {"limit", "list"},
                                                           {"token", "add", "--org", "acme"},
                                                           {"battery", "set", "lamp", "5"}}) {
        SCOPED_TRACE(command.front());
        expect_advice(command, "+{\"other\":1}\n.null\n");
    }
}

TEST_F(OtherVersion, IsNamedWhenAnAnswerIsNotJson) { expect_advice({"status"}, "+name=default\n.\n"); }

TEST_F(OtherVersion, IsNamedWhenTheDaemonCannotReadTheRequest) {
    expect_advice({"mode", "observe"}, "!\"[json.exception.out_of_range.403] key 'other' not found\"\n");
}

TEST_F(OtherVersion, IsNotBlamedForAnOrdinaryFailure) {
    EXPECT_EQ(run({"reload"}, "!\"the policy is broken\"\n").err, "penstock: the policy is broken\n");
}

} // namespace
} // namespace penstock::lab
