// How the client library follows a 307, and keeps the host that it names.
#include <filesystem>

#include "tests/clients/scripted.h"
#include "tests/support/servers.h"

namespace penstock::lab {
namespace {

namespace fs = std::filesystem;

class Redirects : public ScriptedTest {
protected:
    void SetUp() override { redirect_all(base, home_at); }

    std::vector<fs::path> cache_files() const { return {fs::directory_iterator(options.cache_folder), {}}; }
};

TEST_F(Redirects, RepeatsTheCallWithItsTokenAndBody) {
    const std::string body = noise(2'000'000);
    EXPECT_EQ(put("/devices/a?x=1", body).status, 200);
    const Request repeated = home->requests().at(0);
    EXPECT_EQ(repeated.method, "PUT");
    EXPECT_EQ(repeated.target, "/devices/a?x=1");
    EXPECT_EQ(repeated.header("Authorization"), "Bearer " + TOKEN);
    EXPECT_TRUE(repeated.body == body);
}

TEST_F(Redirects, KeepsTheHostForOtherPaths) {
    get("/a");
    get("/b?c=%20d");
    EXPECT_EQ(base.request_count(), 1u);
    EXPECT_EQ(home->requests().at(1).target, "/b?c=%20d");
}

TEST_F(Redirects, KeepsTheHostBetweenRunsForThatTokenAlone) {
    get();
    get_in_new_client(options);
    EXPECT_EQ(base.request_count(), 1u);
    options.token = "another";
    get_in_new_client(options);
    EXPECT_EQ(base.request_count(), 2u);
}

TEST_F(Redirects, StoresOnlyTheHostAndPrivately) {
    get("/?auth=" + TOKEN);
    ASSERT_EQ(cache_files().size(), 1u);
    EXPECT_EQ(read_file(cache_files()[0]), home_at.url() + "\n");
    EXPECT_EQ(cache_files()[0].string().find(TOKEN), std::string::npos);
    EXPECT_EQ(fs::status(options.cache_folder).permissions(), fs::perms::owner_all);
}

TEST_F(Redirects, WorksWithADamagedOrUnusableCache) {
    get();
    write_file(cache_files().at(0), noise(100));
    EXPECT_EQ(get_in_new_client(options).status, 200);
    options.cache_folder = scratch_file("not-a-folder", "");
    EXPECT_EQ(get_in_new_client(options).status, 200);
    EXPECT_EQ(base.request_count(), 3u);
}

TEST_F(Redirects, ClearsOldTokensFromTheCache) {
    get();
    const fs::path old = cache_files().at(0);
    fs::last_write_time(old, fs::last_write_time(old) - std::chrono::days(31));
    options.token = "renewed";
    get_in_new_client(options);
    EXPECT_FALSE(fs::exists(old));
}

TEST_F(Redirects, FollowsALaterOneAndKeepsThat) {
    get();
    redirect_all(*home, second_home_at);
    get();
    get_in_new_client(options);
    EXPECT_EQ(base.request_count(), 1u);
    EXPECT_EQ(home->request_count(), 2u);
    EXPECT_EQ(second_home.request_count(), 2u);
}

TEST_F(Redirects, GoesBackToTheBaseWhenTheKeptHostIsGone) {
    get();
    home.reset();
    base.answer(response(200, "from the base"));
    EXPECT_EQ(put().body, "from the base");
    EXPECT_TRUE(clock.sleeps.empty());
    EXPECT_TRUE(cache_files().empty());
}

TEST_F(Redirects, DoesNotTakeAWriteToTheBaseIfTheKeptHostMayHaveAppliedIt) {
    get();
    home->on_request([](const Request &, Connection &connection) { connection.reset(); });
    EXPECT_THROW(put(), client::Interrupted);
    EXPECT_EQ(base.request_count(), 1u);
    EXPECT_EQ(home->request_count(), 2u);
}

TEST_F(Redirects, AsksTheBaseAgainUntilItNamesAHostThatAnswers) {
    answer_in_turn(base, {redirect_to(nobody_at.url("/")), redirect_to(home_at.url("/"))});
    EXPECT_EQ(put().status, 200);
    EXPECT_EQ(clock.sleeps.size(), 1u);
}

TEST_F(Redirects, GivesUpOnAHostThatNeverAnswersWithoutShowingTheQuery) {
    redirect_all(base, nobody_at);
    try {
        get("/?auth=" + TOKEN);
        FAIL();
    } catch (const client::Unreachable &error) {
        EXPECT_EQ(std::string(error.what()).find(TOKEN), std::string::npos);
    }
    EXPECT_EQ(base.request_count(), 6u);
}

TEST_F(Redirects, GivesUpOnALoop) {
    base.answer(redirect_to("/again"));
    EXPECT_THROW(get(), client::Error);
    EXPECT_EQ(base.request_count(), 6u);
    EXPECT_EQ(base.requests().back().target, "/again");
}

TEST_F(Redirects, LeavesOtherKindsToTheCaller) {
    base.answer(response(302, "", {"Location: " + home_at.url("/")}));
    EXPECT_EQ(put().status, 302);
    EXPECT_EQ(home->request_count(), 0u);
}

TEST_F(Redirects, FollowsNoneToAnotherProtocol) {
    base.answer(redirect_to("file://" + scratch_file("private", "words")));
    EXPECT_THROW(get(), client::Error);
}

TEST_F(Redirects, NeverTakesATokenFromHttpsToHttp) {
    const std::string key = scratch_path("key.pem"), certificate = scratch_path("certificate.pem");
    lab.server.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab -addext "
                  "subjectAltName=IP:" +
                  lab.server.ipv4() + " -keyout " + key + " -out " + certificate);
    const Process nginx =
        start_nginx(lab.server,
                    "listen 8443 ssl; ssl_certificate " + certificate + "; ssl_certificate_key " + key +
                        "; location = /here { return 200; } location / { return 307 " + home_at.url("/") + "; }",
                    8090);
    const std::string secure = "https://" + lab.server.at(8443).text();
    EXPECT_THROW(client.call({.url = secure + "/here"}), client::Unreachable) << "an unknown authority was trusted";

    options.ca_file = certificate;
    client::Client trusting(options, clock);
    EXPECT_EQ(trusting.call({.url = secure + "/here"}).status, 200);
    EXPECT_THROW(trusting.call({.url = secure + "/moved"}), client::Error);
    EXPECT_EQ(home->connections_accepted(), 0u);
}

} // namespace
} // namespace penstock::lab
