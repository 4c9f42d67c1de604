// A well-behaved client of a rate-limited API, for one token.
#include "client/client.h"

#include <algorithm>

namespace penstock::client {
namespace {

using std::chrono::seconds;

bool is_redirect(const Response &response) {
    return (response.status == 307 || response.status == 308) && !response.header("location").empty();
}

bool is_downgrade(const Url &from, const Url &to) { return from.is_secure() && !to.is_secure(); }

// A 429 says that nothing was done. A 503 may come from a proxy that gave up on a write which then went through.
bool invites_retry(const Request &request, const Response &response) {
    return response.status == 429 || (response.status == 503 && !request.is_write());
}

seconds backoff(int retries_made) { return seconds(1 << std::min(retries_made, 5)); }

// A host that a 307 named and that cannot be reached. The base URL may soon name another.
struct DeadEnd : Unreachable {
    using Unreachable::Unreachable;
};

} // namespace

Client::Client(const Options &options, Clock &clock)
    : options_(options), clock_(clock), transport_(options), kept_hosts_(options.cache_folder, options.token) {}

Response Client::call(const Request &request) {
    const Url base(request.url);
    const std::string name = request.method + " " + base.path();
    wait_for_turn(name);

    for (int retries_made = 0;; ++retries_made) {
        const bool is_last_try = retries_made >= options_.retries;
        seconds wait = std::min(backoff(retries_made), options_.longest_wait);
        try {
            Response response = send_to_kept_host(request, base);
            pacer_.learn(name, response, clock_.now());
            if (response.retry_after > seconds::zero()) wait = response.retry_after;
            if (!invites_retry(request, response) || is_last_try || wait > options_.longest_wait) return response;
        } catch (const DeadEnd &) {
            if (is_last_try) throw;
        } catch (const Interrupted &) {
            kept_hosts_.forget(base);
            // A second response would hand on_body the same bytes twice.
            if (is_last_try || request.is_write() || request.on_body) throw;
        }
        clock_.sleep(wait);
    }
}

void Client::wait_for_turn(const std::string &call_name) {
    const Duration wait = pacer_.turn_of(call_name) - clock_.now();
    // A limit too slow to pace within the bound, such as a few calls a day, is left to the server to enforce.
    if (wait > Duration::zero() && wait <= options_.longest_wait) clock_.sleep(wait);
}

Response Client::send_to_kept_host(const Request &request, const Url &base) {
    if (const auto kept = kept_hosts_.find(base); kept && !is_downgrade(base, *kept)) {
        try {
            return follow_redirects(request, base, base.at(*kept));
        } catch (const Unreachable &) {
            kept_hosts_.forget(base);
        }
    }
    return follow_redirects(request, base, base);
}

Response Client::follow_redirects(const Request &request, const Url &base, Url url) {
    Response response = transport_.exchange(request, url);
    if (!is_redirect(response)) return response;

    for (int followed = 0; is_redirect(response); ++followed) {
        if (followed >= options_.redirects) {
            throw Error("gave up after " + std::to_string(followed) + " redirects, the last from " + url.origin());
        }
        const Url next = url.follow(response.header("location"));
        if (is_downgrade(url, next)) {
            throw Error("refused a redirect from HTTPS to " + next.origin() + ", which would expose the token");
        }
        url = next;
        try {
            response = transport_.exchange(request, url);
        } catch (const Unreachable &failure) {
            throw DeadEnd(failure.what());
        }
    }
    kept_hosts_.keep(base, url);
    return response;
}

} // namespace penstock::client
