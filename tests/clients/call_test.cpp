// penstock call, as a user runs it.
#include "tests/clients/scripted.h"

namespace penstock::lab {
namespace {

class Call : public ScriptedTest {
protected:
    Outcome call(const Arguments &arguments, std::string_view input = {}) {
        Arguments command{"env", "-i", "HOME=" + scratch_path("home"), built("penstock"), "call"};
        command.insert(command.end(), arguments.begin(), arguments.end());
        return lab.client.run(command, input);
    }
};

TEST_F(Call, PrintsTheBodyByteForByte) {
    const std::string body = noise(100'000);
    base.answer(response(200, body));
    const Outcome outcome = call({base_at.url("/")});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(outcome.out == body);
    EXPECT_FALSE(base.requests().at(0).has("Authorization"));
}

TEST_F(Call, SendsMethodHeadersAndBody) {
    call({"-d", "{}", base_at.url("/")});
    call({"-X", "PATCH", "-H", "Content-Type: text/plain", "-H", "X-A: b", "-d", "@-", base_at.url("/")}, "words\n");
    const std::vector<Request> requests = base.requests();
    ASSERT_EQ(requests.size(), 2u);
    EXPECT_EQ(requests[0].method, "POST");
    EXPECT_EQ(requests[0].header("Content-Type"), "application/json");
    EXPECT_EQ(requests[1].method, "PATCH");
    EXPECT_EQ(requests[1].headers("Content-Type"), Headers{"text/plain"});
    EXPECT_EQ(requests[1].header("X-A"), "b");
    EXPECT_EQ(requests[1].body, "words\n");
}

TEST_F(Call, ReadsATokenFileAsPeopleSaveItAndKeepsTheHostBetweenRuns) {
    redirect_all(base, home_at);
    for (const std::string &content : {TOKEN, "\xef\xbb\xbf" + TOKEN + " \r\n\r\n", "Bearer " + TOKEN + "\n"}) {
        EXPECT_EQ(call({"--token-file", scratch_file("token", content), base_at.url("/")}).out, "ok");
        EXPECT_EQ(home->requests().back().header("Authorization"), "Bearer " + TOKEN);
    }
    EXPECT_EQ(base.request_count(), 1u);
    EXPECT_TRUE(std::filesystem::exists(scratch_path("home/.cache/penstock")));
}

TEST_F(Call, FailsOnARefusalLongerThanMaxWait) {
    base.answer(response(429, "blocked", {"Retry-After: 30"}));
    const Outcome outcome = call({"--max-wait", "10s", base_at.url("/")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "blocked");
    EXPECT_NE(outcome.err.find("429; try again in 30 s"), std::string::npos) << outcome.err;
}

TEST_F(Call, NamesTheCauseOfAFailure) {
    const auto expect_failure = [&](const Arguments &arguments, int status, const std::string &cause) {
        const Outcome outcome = call(arguments);
        EXPECT_EQ(outcome.status, status) << outcome;
        EXPECT_NE(outcome.err.find(cause), std::string::npos) << outcome;
    };
    expect_failure({nobody_at.url("/")}, 1, "cannot reach " + nobody_at.url());
    expect_failure({"--token-file", scratch_path("absent"), base_at.url("/")}, 1, "No such file");
    expect_failure({"--token-file", scratch_path(""), base_at.url("/")}, 1, "Is a directory");
    expect_failure({"--token-file", scratch_file("two", "a\nb\n"), base_at.url("/")}, 1, "one token");
    expect_failure({"--max-wait", "long", base_at.url("/")}, 2, "--max-wait");
    expect_failure({base_at.text()}, 2, "not a URL");
    EXPECT_EQ(base.request_count(), 0u);
}

TEST_F(Call, KeepsControlCharactersFromATerminal) {
    base.answer(response(200, "a\x1b[2Jb"));
    const std::string shown = lab.client.sh("env -i script --quiet --command '" + built("penstock") + " call " +
                                            base_at.url("/") + "' /dev/null");
    EXPECT_EQ(shown, "a\\x1b[2Jb\r\n");
}

} // namespace
} // namespace penstock::lab
