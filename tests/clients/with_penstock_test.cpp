// Our client and independent ones, against the real Penstock.
#include "client/settings_writer.h"
#include "tests/clients/scripted.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {
namespace {

// Time passes for Penstock only while the client sleeps.
class WithPenstock : public WireTest {
protected:
    void SetUp() override {
        clock.on_sleep = [&](client::Duration time) { penstock.advance(std::chrono::ceil<Duration>(time)); };
    }

    void start_frozen(const std::string &policy) {
        penstock.freeze_clock();
        penstock.start(policy);
    }

    client::Response call(const client::Request &request) {
        client::Response response;
        lab.client.inside([&] { response = client.call(request); });
        return response;
    }

    client::Response get(const std::string &path) { return call({.url = lab.server.at().url(path)}); }

    FakeClock clock;
    client::Options options{.token = TOKEN, .cache_folder = scratch_path("cache")};
    client::Client client{options, clock};
};

TEST_F(WithPenstock, AJobOfThreeTimesTheCapacityMeetsNo429) {
    start_frozen(bucket_policy(1000, "10/s"));
    client::Response last;
    for (int item = 0; item < 3000; ++item) last = get("/v1/assets/" + std::to_string(item));
    EXPECT_EQ(penstock.totals().refused, 0u);
    EXPECT_EQ(app.request_count(), 3000u);
    EXPECT_GE(std::stoi(last.header("x-ratelimit-remaining")), 490) << "the job should leave half of the bucket";
    EXPECT_LT(clock.elapsed(), 300);
}

TEST_F(WithPenstock, AJobMadeOfSeparateRunsIsPacedToo) {
    start_frozen(bucket_policy(10, "1/s"));
    lab.client.inside([&] {
        for (int run = 0; run < 30; ++run) client::Client(options, clock).call({.url = lab.server.at().url("/")});
    });
    EXPECT_EQ(penstock.totals().refused, 0u);
    EXPECT_EQ(app.request_count(), 30u);
}

TEST_F(WithPenstock, OneWaitForRetryAfterIsEnough) {
    start_frozen(bucket_policy(1, "0.4/s"));
    connect().get("/");
    EXPECT_EQ(get("/").status, 200);
    EXPECT_EQ(clock.sleeps, std::vector<double>{3});
}

TEST_F(WithPenstock, FiftyQuickChangesCostADeviceOneWrite) {
    start_frozen(read_file(in_tree("examples/nest.toml")));
    client::SettingsWriter writer(client, clock);
    lab.client.inside([&] {
        for (int value = 1; value <= 50; ++value) {
            const std::string url = lab.server.at().url("/devices/thermostats/hall");
            writer.change("target", {.method = "PUT", .url = url, .body = std::to_string(value)});
            clock.sleep(100ms);
            writer.send_due();
        }
        EXPECT_EQ(writer.flush().at(0).response.header("x-ratelimit-remaining"), "9");
    });
    ASSERT_EQ(app.request_count(), 1u);
    EXPECT_EQ(app.requests()[0].body, "50");
}

// These clients sleep for real, but Penstock's clock moves only once they have been refused.
class IndependentClients : public WithPenstock {
protected:
    void expect_success_after_one_refusal(const Arguments &command) {
        start_frozen(bucket_policy(1, "1/s"));
        connect().get("/");
        Process process = lab.client.start(command);
        wait_for("a refusal", [&] { return penstock.totals().refused > 0; });
        penstock.advance(1s);
        const Outcome outcome = process.finish();
        EXPECT_EQ(outcome.status, 0) << outcome;
        EXPECT_EQ(outcome.out, "ok");
        EXPECT_EQ(app.request_count(), 2u);
    }

    const std::string url = lab.server.at().url("/");
};

TEST_F(IndependentClients, CurlRetries) {
    expect_success_after_one_refusal({"env", "-i", "curl", "--silent", "--fail", "--retry", "5", url});
}

TEST_F(IndependentClients, Urllib3Retries) {
    // With no status_forcelist, only Retry-After makes it try again.
    const std::string script = "import sys, urllib3\n"
                               "pool = urllib3.PoolManager(retries=urllib3.Retry(total=5))\n"
                               "sys.stdout.buffer.write(pool.request('GET', sys.argv[1]).data)";
    expect_success_after_one_refusal({"/usr/bin/python3", "-c", script, url});
}

TEST_F(IndependentClients, PenstockCallRetries) {
    expect_success_after_one_refusal({"env", "-i", built("penstock"), "call", url});
}

class WithHomes : public WithPenstock {
protected:
    void send_tokens_to(const Host &home) {
        penstock.write_policy(read_file(in_tree("examples/nest.toml")) + "[redirect]\nhosts = [\"" + home.at().url() +
                              "\"]\n");
    }

    void SetUp() override {
        WithPenstock::SetUp();
        send_tokens_to(first);
        penstock.start();
        penstock.run({"token", "add", "--org", "acme"}, TOKEN + "\n");
    }

    Host &first = lab.add_host("first"), &second = lab.add_host("second");
    std::optional<App> first_app{first};
    App second_app{second};
};

TEST_F(WithHomes, TheClientKeepsItsHomeAndReturnsToTheBaseWhenThatIsGone) {
    get("/devices");
    get("/structures");
    EXPECT_EQ(first_app->request_count(), 2u);
    EXPECT_EQ(penstock.totals().allowed, 1u);

    first_app.reset();
    send_tokens_to(second);
    penstock.run({"reload"});
    EXPECT_EQ(get("/devices").status, 200);
    EXPECT_EQ(second_app.request_count(), 1u);
    EXPECT_EQ(app.request_count(), 0u);
}

TEST_F(WithHomes, CurlFollowsWithItsTokenAndBody) {
    const Outcome outcome = lab.client.curl({"--location-trusted", "-H", "Authorization: Bearer " + TOKEN, "-X", "PUT",
                                             "-d", "21", lab.server.at().url("/devices/thermostats/hall?x=1")});
    EXPECT_EQ(outcome.out, "ok") << outcome;
    const Request arrived = first_app->requests().at(0);
    EXPECT_EQ(arrived.target, "/devices/thermostats/hall?x=1");
    EXPECT_EQ(arrived.header("Authorization"), "Bearer " + TOKEN);
    EXPECT_EQ(arrived.body, "21");
}

} // namespace
} // namespace penstock::lab
