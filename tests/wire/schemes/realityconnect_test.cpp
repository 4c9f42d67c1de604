// Token buckets per organisation: examples/realityconnect.toml, with nginx as the app and curl as a client.
#include <algorithm>
#include <mutex>
#include <set>

#include "tests/support/servers.h"
#include "tests/wire/schemes/fixture.h"

namespace penstock::lab {
namespace {

class RealityConnect : public testing::Test {
protected:
    RealityConnect() {
        penstock.freeze_clock();
        penstock.start(example("realityconnect.toml"));
        penstock.run({"token", "add", "--org", "acme"}, "acme-app\nacme-user\n");
        penstock.run({"token", "add", "--org", "globex"}, "globex-app\n");
    }

    Response curl(const std::string &token, const std::string &path) const {
        const Outcome outcome = lab.client.curl({"--include", "--oauth2-bearer", token, lab.server.at().url(path)});
        if (outcome.status != 0) throw std::runtime_error(outcome.err);
        Response answer;
        answer.raw = with_some_date(outcome.out);
        answer.head = answer.raw.substr(0, answer.raw.find("\r\n\r\n") + 4);
        answer.body = answer.raw.substr(answer.head.size());
        answer.status = std::stoi(answer.raw.substr(answer.raw.find(' ')));
        return answer;
    }

    // How many of `count` calls on one connection pass.
    std::int64_t burst(const std::string &token, const std::string &path, int count) const {
        const std::string url = lab.server.at().url(path + "/[1-" + std::to_string(count) + "]");
        return std::ranges::count(lab.client.curl({"--oauth2-bearer", token, url}).out, '*');
    }

    Lab lab;
    Process nginx = start_nginx(lab.server, R"(
        location / { return 200 "*"; }
        location ~ /status/204 { return 204; }
        location ~ /status/302 { return 302 /elsewhere; }
        location ~ /status/401 { return 401; }
        location ~ /status/404 { return 404; }
        location ~ /status/503 { return 503; }
    )");
    Penstock penstock{lab.server};
};

TEST_F(RealityConnect, AllOfAnOrgsCallersShareOneBucketForEachFamily) {
    EXPECT_EQ(curl("acme-app", "/v1/assets/1").remaining(), 999);
    EXPECT_EQ(curl("acme-user", "/v1/twin/7/assets/1").remaining(), 998);
    EXPECT_EQ(curl("acme-user", "/v1/twin/7/zones").remaining(), 999);
    EXPECT_EQ(curl("globex-app", "/v1/assets/1").remaining(), 999);
    EXPECT_EQ(penstock.totals().by_kernel, 4U);
}

TEST_F(RealityConnect, CapacityIsTheBurstAndRefillTheSustainedRate) {
    EXPECT_EQ(burst("acme-app", "/v1/assets", 1010), 1000);
    penstock.advance(1s);
    EXPECT_EQ(burst("acme-user", "/v1/assets", 20), 10);
    penstock.advance(24h);
    EXPECT_EQ(burst("acme-app", "/v1/assets", 1010), 1000);
    EXPECT_EQ(penstock.totals().by_kernel, 2040U);
}

TEST_F(RealityConnect, TheEightFamiliesHaveThePublishedParameters) {
    for (const std::string path : {"/v1/assets", "/v1/twin/7/drafts", "/v1/sites/3", "/v1/plan/2", "/v1/library/models",
                                   "/v1/users", "/v1/sites/3/files/1"}) {
        const Response answer = curl("acme-app", path);
        EXPECT_EQ(answer.remaining(), 999) << path;
        EXPECT_EQ(answer.header("X-RateLimit-Policy"), "1000;w=100") << path;
    }
    EXPECT_EQ(curl("acme-app", "/v1/embed/sessions").header("X-RateLimit-Policy"), "100;w=50");
    EXPECT_EQ(penstock.entries("buckets"), 8U);
    EXPECT_FALSE(curl("acme-app", "/health").has("X-RateLimit-Limit"));
}

TEST_F(RealityConnect, EveryResponseHasTheFourHeadersAndNoRetryAfter) {
    int left = 100;
    for (const int status : {200, 204, 302, 401, 404, 503}) {
        const Response answer = curl("acme-app", "/v1/embed/status/" + std::to_string(status));
        left--;
        EXPECT_EQ(answer.status, status);
        EXPECT_EQ(answer.raw,
                  with_rate_headers(answer.without_rate_headers(), rate_headers(100, left, (100 - left + 1) / 2, 50)));
        EXPECT_FALSE(answer.has("Retry-After"));
    }
}

TEST_F(RealityConnect, A429SaysWhenATokenWillExist) {
    burst("acme-app", "/v1/assets", 1000);
    const std::string expected = "HTTP/1.1 429 Too Many Requests\r\n"
                                 "Content-Type: application/json\r\n" +
                                 some_date +
                                 "Content-Length: 71\r\n"
                                 "Retry-After: 1\r\n"
                                 "X-RateLimit-Limit: 1000\r\n"
                                 "X-RateLimit-Remaining: 0\r\n"
                                 "X-RateLimit-Reset: 100\r\n"
                                 "X-RateLimit-Policy: 1000;w=100\r\n\r\n"
                                 R"({"statusCode":429,"message":"Too Many Requests","error":"rate_limited"})";
    EXPECT_EQ(curl("acme-app", "/v1/assets").raw, expected);
    EXPECT_EQ(call(lab.client, lab.server.at(), via_daemon(get("/v1/assets", as("acme-app")))).raw, expected);
    penstock.advance(99ms);
    EXPECT_EQ(curl("acme-app", "/v1/assets").retry_after(), 1);
    penstock.advance(1ms);
    EXPECT_EQ(curl("acme-app", "/v1/assets").status, 200);
}

using ParallelClients = WireTest;

TEST_F(ParallelClients, TheAppReceivesExactlyWhatWasAllowed) {
    constexpr int clients = 64, calls_each = 25;
    std::vector<std::string> addresses;
    for (int last = 3; last < 7; last++) addresses.push_back(lab.client.add_address(last));
    app.answer([](const Request &asked) { return response(200, asked.body); });
    penstock.freeze_clock();
    penstock.start(example("realityconnect.toml"));
    penstock.run({"token", "add", "--org", "acme"}, "issued");

    std::mutex mutex;
    std::multiset<std::string> allowed; // each as its sender's address and port, and its bytes
    std::set<std::int64_t> balances;
    in_parallel(clients, [&](int number) {
        Connection client = connect({.source = {addresses[number % addresses.size()], 0}});
        for (int i = 0; i < calls_each; i++) {
            const std::string body = noise(1 + (number * 131 + i * 977) % 6000, number * calls_each + i + 1);
            const std::string bytes = request("POST", "/v1/assets", as("issued"), body);
            const Response answer = client.call(bytes);
            if (answer.status == 429) continue;
            EXPECT_TRUE(answer.without_rate_headers() == response(200, body));
            const std::lock_guard lock(mutex);
            allowed.insert(client.local().text() + bytes);
            balances.insert(answer.remaining());
        }
    });

    std::multiset<std::string> received;
    for (const Request &asked : app.requests()) received.insert(asked.peer.text() + asked.raw);
    EXPECT_EQ(allowed.size(), 1000U);
    EXPECT_EQ(balances.size(), 1000U);
    EXPECT_TRUE(received == allowed);
    EXPECT_EQ(penstock.totals().refused, clients * calls_each - 1000U);
}

} // namespace
} // namespace penstock::lab
