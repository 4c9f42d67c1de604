// Tokens that a real introspection server accepts, rejects or fails to answer about.
#include <gmock/gmock.h>

#include <future>
#include <nlohmann/json.hpp>

#include "tests/wire/identity/fixture.h"

namespace penstock::lab {
namespace {

using testing::HasSubstr;

const std::string introspection =
    "[identity.introspection]\nurl = \"" + service_url + "/introspect\"\norg_field = \"org\"\n";
const std::string inactive = response(200, R"({"active":false,"org":"acme"})");

std::string active(const std::string &org, const std::string &more = "") {
    return response(200, R"({"active":true,"org":")" + org + '"' + more + "}");
}

class Introspection : public IdentityTest {
protected:
    Introspection() { service.answer(as_issued); }

    // Tokens that begin with "real" are acme's.
    static std::string as_issued(const Request &request) {
        return request.body.starts_with("token=real") ? active("acme") : inactive;
    }

    // The service takes calls but answers none until `release` is set or destroyed.
    std::promise<void> hold_answers() {
        std::promise<void> release;
        service.on_request([released = release.get_future().share()](const Request &request, Connection &connection) {
            released.wait();
            connection.send(as_issued(request));
        });
        return release;
    }

    void wait_for_calls(size_t count) const {
        wait_for("the service to be asked", [&] { return service.request_count() >= count; });
    }

    App service{lab.server, SERVICE_PORT};
};

TEST_F(Introspection, AsksOnceAsTheRfcSays) {
    scratch_file("secret", "\xef\xbb\xbfpass\r\n");
    service.answer(active("initech", R"(,"tier":"gold")"));
    start(introspection + "client_id = \"user\"\nclient_secret_file = \"secret\"\nplan_field = \"tier\"\n");
    EXPECT_EQ(bucket_of("a+b/c=&x"), gold);
    EXPECT_TRUE(kernel_knows("a+b/c=&x"));

    ASSERT_EQ(service.request_count(), 1U);
    const Request asked = service.requests().front();
    EXPECT_EQ(asked.method + " " + asked.target, "POST /introspect");
    EXPECT_EQ(asked.header("Content-Type"), "application/x-www-form-urlencoded");
    EXPECT_EQ(asked.header("Authorization"), "Basic dXNlcjpwYXNz");
    EXPECT_EQ(asked.body, "token=a%2Bb%2Fc%3D%26x");
}

TEST_F(Introspection, CredentialsAreFormEncodedUnlessTheServiceWantsThemRaw) {
    const auto accept_only = [&](const std::string &credentials) {
        service.answer([credentials](const Request &request) {
            return request.header("Authorization") == "Basic " + credentials ? active("acme") : response(401, "");
        });
    };
    scratch_file("secret", "a+b%");
    accept_only("aSUzQWQ6YSUyQmIlMjU="); // i%3Ad:a%2Bb%25
    start(introspection + "client_id = \"i:d\"\nclient_secret_file = \"secret\"\n");
    EXPECT_EQ(bucket_of("first"), acme);
    EXPECT_EQ(service.request_count(), 1U);

    accept_only("aTpkOmErYiU="); // i:d:a+b%
    EXPECT_EQ(bucket_of("second"), acme);
    EXPECT_EQ(bucket_of("third"), acme);
    EXPECT_EQ(service.request_count(), 4U);
}

TEST_F(Introspection, AnAnswerIsKeptForTheCacheTime) {
    start(introspection);
    EXPECT_EQ(bucket_of("real"), acme);
    EXPECT_EQ(bucket_of("invented"), by_address);
    service.answer([](const Request &request) { return request.body == "token=real" ? inactive : active("globex"); });

    penstock.advance(5min - 1s);
    EXPECT_EQ(bucket_of("real"), acme);
    EXPECT_EQ(bucket_of("invented"), by_address);
    penstock.advance(2s);
    EXPECT_EQ(bucket_of("real"), by_address);
    EXPECT_EQ(bucket_of("invented"), globex);
    EXPECT_EQ(service.request_count(), 4U);
}

TEST_F(Introspection, NotEvenAnOutageKeepsATokenPastItsExpiry) {
    service.answer(active("acme", "," + claim_at("exp", 1h)));
    start("cache = \"24h\"\n" + introspection);
    EXPECT_EQ(bucket_of("real"), acme);
    service.answer(response(503));
    penstock.advance(2h);
    EXPECT_EQ(bucket_of("real"), by_address);
}

TEST_F(Introspection, KnownTokensKeepTheirOrgThroughNonsense) {
    start(introspection);
    EXPECT_EQ(bucket_of("real"), acme);
    for (const std::string &nonsense :
         {response(500), response(401, R"({"active":false})"), response(200, "<html>"), response(200, ""),
          response(200, "[]"), response(200, R"({"active":"yes","org":"globex"})"),
          response(200, std::string(500'000, '[')), response(307, "", {"Location: " + service_url + "/elsewhere"}),
          std::string("garbage\r\n\r\n")}) {
        service.answer(nonsense);
        penstock.advance(10min);
        EXPECT_EQ(bucket_of("real"), acme) << nonsense.substr(0, 100);
        EXPECT_EQ(bucket_of("real-but-new"), by_address) << nonsense.substr(0, 100);
    }
    for (const Request &asked : service.requests()) EXPECT_EQ(asked.target, "/introspect");
    EXPECT_EQ(penstock.status().at("identity").at("introspection").at("up"), false);
    EXPECT_THAT(show("real"), AllOf(HasSubstr("acme"), HasSubstr("cannot be asked")));

    service.answer(as_issued);
    penstock.advance(2s);
    EXPECT_EQ(bucket_of("real-but-new"), acme);
    EXPECT_EQ(penstock.status().at("identity").at("introspection").at("up"), true);
}

TEST_F(Introspection, ASilentServiceDelaysOnlyThoseWhoNeedItAndNotForEver) {
    start("registered = true\n" + introspection);
    add("globex", "registered");
    EXPECT_EQ(bucket_of("real-known"), acme);
    const std::promise<void> never = hold_answers();

    Connection waiting = connect();
    waiting.send(get("/", bearer("real-new")));
    wait_for_calls(2);
    EXPECT_EQ(bucket_of("real-known"), acme);
    EXPECT_EQ(bucket_of("registered"), globex);
    EXPECT_EQ(waiting.read_response().limit(), by_address);

    penstock.advance(10min);
    EXPECT_EQ(bucket_of("real-known"), acme);
}

TEST_F(Introspection, AnAnswerThatComesLateServesTheNextRequest) {
    start(introspection);
    std::promise<void> release = hold_answers();
    EXPECT_EQ(bucket_of("real"), by_address);
    release.set_value();
    wait_for("the late answer", [&] { return penstock.entries("tokens") == 1; });
    EXPECT_EQ(bucket_of("real"), acme);
    EXPECT_EQ(service.request_count(), 1U);
}

TEST_F(Introspection, ManyRequestsWaitForOneLookup) {
    start(introspection);
    std::vector<Connection> clients;
    while (clients.size() < 20) clients.push_back(connect());
    std::promise<void> release = hold_answers();
    for (Connection &client : clients) client.send(get("/", bearer("real")));
    wait_for_calls(1);
    release.set_value();
    for (Connection &client : clients) EXPECT_EQ(client.read_response().limit(), acme);
    EXPECT_EQ(service.request_count(), 1U);
}

TEST_F(Introspection, ARegistrationBeatsAnAnswerThatIsKeptOrOnItsWay) {
    start("registered = true\n" + introspection);
    EXPECT_EQ(bucket_of("real-kept"), acme);
    std::promise<void> release = hold_answers();
    Connection waiting = connect();
    waiting.send(get("/", bearer("real-asked")));
    wait_for_calls(2);
    add("globex", "real-kept\nreal-asked");
    release.set_value();
    waiting.read_response();
    EXPECT_TRUE(eventually([&] { return bucket_of("real-asked") == globex; }));
    EXPECT_EQ(bucket_of("real-kept"), globex);
}

TEST_F(Introspection, AReloadDoesNotStrandAWaitingRequest) {
    start(introspection);
    const std::promise<void> never = hold_answers();
    Connection waiting = connect();
    waiting.send(get("/", bearer("real")));
    wait_for_calls(1);
    penstock.reload(policy("registered = true\n"));
    EXPECT_EQ(waiting.read_response().limit(), by_address);
}

TEST_F(Introspection, AStopDoesNotStrandAWaitingRequest) {
    start(introspection);
    const std::promise<void> never = hold_answers();
    Connection waiting = connect();
    waiting.send(get("/", bearer("real")));
    wait_for_calls(1);
    EXPECT_EQ(penstock.stop(), 0);
    EXPECT_EQ(waiting.read_response().status, 200);
}

TEST_F(Introspection, AFloodOfInventedTokensSparesTheServiceAndTheNeighbours) {
    const std::string neighbour = lab.client.add_address(3);
    start(introspection);
    EXPECT_EQ(bucket_of("real-known"), acme);

    const auto began = std::chrono::steady_clock::now();
    in_parallel(4, [&](int thread) {
        Connection client = connect();
        for (int i = 0; i < 250; i++) client.get("/", bearer("invented-" + std::to_string(thread * 1000 + i)));
    });
    const size_t refills = (std::chrono::steady_clock::now() - began) / 100ms;
    EXPECT_LE(service.request_count(), 1 + 50 + refills);
    EXPECT_EQ(app.request_count(), 1U + by_address);
    EXPECT_TRUE(kernel_knows("real-known"));
    EXPECT_EQ(connect({.source = {neighbour, 0}}).get("/", bearer("real-new")).limit(), acme);
}

TEST_F(Introspection, RealTokensUseUpNoLookupBudget) {
    start(introspection);
    in_parallel(100, [&](int thread) {
        Connection client = connect();
        for (int i = 0; i < 3; i++) {
            EXPECT_EQ(client.get("/", bearer("real-" + std::to_string(thread * 10 + i))).limit(), acme);
        }
    });
}

TEST_F(Introspection, ATokenTooLongForTheKernelIsKeptAllTheSame) {
    start(introspection);
    const std::string token = "real" + std::string(20'000, 'x');
    EXPECT_EQ(call_with(token + "1", "/per-token").remaining(), 49);
    EXPECT_EQ(call_with(token + "2", "/per-token").remaining(), 49);
    EXPECT_EQ(call_with(token + "1", "/per-token").remaining(), 48);
    EXPECT_EQ(service.request_count(), 2U);
}

} // namespace
} // namespace penstock::lab
