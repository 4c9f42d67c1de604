// However a conversation is cut up and interleaved, each end receives exactly what it should.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/unit/http/driver.h"

namespace penstock {
namespace {

struct Exchange {
    std::string request;
    std::string interim, response; // both empty if it is refused
};

const std::string chunks = "3;a=b\r\nGET\r\n2\r\n\r\n\r\n0\r\nSum: 1\r\n\r\n";
const std::vector<Exchange> exchanges = {
    {head_of("GET /"), "", ok_response},
    {head_of("HEAD /"), "", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
    {head_of("POST /", "Content-Length: 4\r\n") + "\r\n\r\n", "", "HTTP/1.1 204 No Content\r\n\r\n"},
    {head_of("POST /", chunked_field) + chunks, "", "HTTP/1.1 200 OK\r\n" + chunked_field + "\r\n" + chunks},
    {head_of("PUT /", "Expect: 100-continue\r\nContent-Length: 1\r\n") + "x", "HTTP/1.1 100 Continue\r\n\r\n",
     ok_response},
    {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "", ok_response},
    {head_of("GET /refused"), "", ""},
    {head_of("POST /refused", "Content-Length: 5\r\n") + "GET /", "", ""},
    {head_of("POST /refused", chunked_field) + chunks, "", ""},
};

class Conversation {
public:
    explicit Conversation(const std::vector<Exchange> &script) {
        driver_.decide = nullptr;
        for (const Exchange &exchange : script) {
            client_unsent_ += exchange.request;
            responses_.push_back(exchange.interim + exchange.response);
            bool is_refused = exchange.response.empty();
            for_app_ += is_refused ? "" : exchange.request;
            for_client_ += is_refused ? our_reply : exchange.interim + with_our_headers(exchange.response);
        }
    }

    void client_sends(size_t count) {
        driver_.client_sends(client_unsent_.substr(0, count));
        client_unsent_.erase(0, count);
    }

    void app_sends(size_t count) {
        driver_.app_sends(app_unsent_.substr(0, count));
        app_unsent_.erase(0, count);
    }

    // The app may answer as soon as it has the head.
    void decide() {
        const Head *head = driver_.filter.head_to_decide();
        if (!head) return;
        app_unsent_ += responses_.at(driver_.filter.exchanges());
        driver_.filter.apply_verdict(decide_by_target(*head));
    }

    bool ends_as_it_should() {
        client_sends(std::string::npos);
        for (size_t i = 0; i <= responses_.size(); i++) {
            decide();
            app_sends(std::string::npos);
        }
        return driver_.filter.to_app == for_app_ && driver_.filter.to_client == for_client_ &&
               driver_.filter.at_rest() && driver_.responses_ended == std::ssize(driver_.statuses);
    }

private:
    Driver driver_;
    std::vector<std::string> responses_;
    std::string client_unsent_, app_unsent_, for_app_, for_client_;
};

TEST(Segmentation, EveryPairOfCutsInAnExchange) {
    for (const Exchange &exchange : exchanges) {
        for (size_t request_cut = 0; request_cut <= exchange.request.size(); request_cut++) {
            for (size_t response_cut = 0; response_cut <= exchange.interim.size() + exchange.response.size();
                 response_cut++) {
                Conversation conversation({exchange, exchanges.front()});
                conversation.client_sends(request_cut);
                conversation.decide();
                conversation.app_sends(response_cut);
                ASSERT_TRUE(conversation.ends_as_it_should()) << exchange.request << request_cut << " " << response_cut;
            }
        }
    }
}

RC_GTEST_PROP(Segmentation, AnyInterleavingOfAnyPipeline,
              (const std::vector<uint8_t> &choices, const std::vector<uint16_t> &steps)) {
    std::vector<Exchange> script = {exchanges.front()};
    for (uint8_t choice : choices) script.push_back(exchanges[choice % exchanges.size()]);
    Conversation conversation(script);
    for (uint16_t step : steps) {
        size_t count = step / 3 % 90;
        if (step % 3 == 0) conversation.client_sends(count);
        if (step % 3 == 1) conversation.app_sends(count);
        if (step % 3 == 2) conversation.decide();
    }
    RC_ASSERT(conversation.ends_as_it_should());
}

} // namespace
} // namespace penstock
