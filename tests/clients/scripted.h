// A lab with a base host, two hosts to be redirected to, and what a client needs.
#pragma once

#include <gtest/gtest.h>

#include "client/client.h"
#include "tests/clients/fake_clock.h"
#include "tests/support/app.h"
#include "tests/support/lab.h"

namespace penstock::lab {

inline const std::string TOKEN = "c.4fJk9-secret";

inline std::string redirect_to(const std::string &url) { return response(307, "", {"Location: " + url}); }

// Answers with each in turn, and then with the last for ever.
inline void answer_in_turn(App &app, std::vector<std::string> answers) {
    app.answer([answers = std::move(answers), &app, before = app.request_count()](const Request &) {
        return answers[std::min(app.request_count() - before, answers.size()) - 1];
    });
}

inline void redirect_all(App &app, const Endpoint &to) {
    app.answer([to](const Request &request) { return redirect_to(to.url(request.target)); });
}

// The test's own thread is in `server`, so the library reaches these apps without leaving the lab.
class ScriptedTest : public testing::Test {
protected:
    client::Response get(const std::string &path = "/") { return client.call({.url = base_at.url(path)}); }
    client::Response put(const std::string &path = "/", const std::string &body = "{}") {
        return client.call({.method = "PUT", .url = base_at.url(path), .body = body});
    }

    // Like a later run of the same program.
    client::Response get_in_new_client(const client::Options &with) {
        return client::Client(with, clock).call({.url = base_at.url("/")});
    }

    Lab lab;
    const Endpoint base_at = lab.server.at(), home_at = lab.server.at(8081), second_home_at = lab.server.at(8082);
    const Endpoint nobody_at = lab.server.at(8099);
    App base{lab.server}, second_home{lab.server, second_home_at.port};
    std::optional<App> home{std::in_place, lab.server, home_at.port};

    FakeClock clock;
    client::Options options{.token = TOKEN, .cache_folder = scratch_path("cache")};
    client::Client client{options, clock};
};

} // namespace penstock::lab
