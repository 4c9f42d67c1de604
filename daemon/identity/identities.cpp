// Finds out whose a token is, and leaves the answer where the kernel looks for it.
#include "daemon/identity/identities.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "daemon/identity/resolver.h"
#include "daemon/policy/policy.h"
#include "daemon/support/worker.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

// Requests that wait are bounded by the memory that they take.
constexpr size_t waiting_bytes_max = 32 << 20;
constexpr size_t bytes_per_request = 1024; // besides the token

} // namespace

struct Identities::Parts {
    Parts(const Maps &maps, const shared::settings &settings, const LimitClock &clock, Database &database)
        : cache(maps, settings, clock), registered(database), resolver(clock, cache, registered, worker) {}
    ~Parts() { worker.stop(); }

    void withdraw(std::span<const Registration> changes);

    TokenCache cache;
    RegisteredTokens registered;
    std::atomic<size_t> waiting_bytes = 0;
    bool calls_back = true; // belongs to the worker
    Worker worker{"identity"};
    Resolver resolver;
};

// An entry that merely shares a tag with a changed token is looked up again, which does no harm.
void Identities::Parts::withdraw(std::span<const Registration> changes) {
    std::vector<__u32> tags;
    for (const Registration &change : changes) tags.push_back(tag_of(change.digest));
    std::ranges::sort(tags);
    worker.run([] {}); // by now, whatever was read before the change has reached the maps
    cache.forget_known([&](const shared::provenance &entry) { return std::ranges::binary_search(tags, entry.token); });
    cache.forget_unknown_tokens();
}

std::string outage_warning(const SourceHealth &source) {
    return "identity source " + source.name + " is down (" + source.detail +
           "); until it is back, known tokens keep their organisation and those it cannot check are limited by address";
}

Identities::Identities(const Maps &maps, const shared::settings &settings, const LimitClock &clock, Database &database)
    : parts_(std::make_unique<Parts>(maps, settings, clock, database)) {
    // The database may not be as it was when an earlier daemon made these entries.
    parts_->cache.make_stale(
        [](const shared::provenance &entry) { return SourceKind{entry.source} == SourceKind::registered; });
    parts_->registered.listen([parts = parts_.get()](std::span<const Registration> changes, RegisteredTokens::Origin) {
        parts->withdraw(changes);
    });
}

Identities::~Identities() = default;

void Identities::configure(const Policy &policy) {
    if (policy.identity.registered || policy.identity.jwt || policy.identity.introspection) parts_->worker.start();
    parts_->worker.run([&] { parts_->resolver.configure(policy.identity); });
}

void Identities::resolve(std::string_view token, const shared::address &client, Callback done) {
    Parts &parts = *parts_;
    const TokenCache::Key key = parts.cache.key_of(token);
    if (const auto identity = parts.cache.fresh(key)) return done(*identity);

    const size_t bytes = token.size() + bytes_per_request;
    if (parts.waiting_bytes + bytes > waiting_bytes_max) {
        return done(parts.cache.postpone(key, Question(std::string(token)).fingerprint, SECOND_US));
    }
    parts.waiting_bytes += bytes;
    auto finish = [&parts, bytes, done = std::move(done)](const shared::identity &identity, const TokenReport &) {
        parts.waiting_bytes -= bytes;
        if (parts.calls_back) done(identity);
    };
    parts.worker.post([&parts, key, client, token = std::string(token), finish = std::move(finish)]() mutable {
        if (const auto identity = parts.cache.fresh(key)) return finish(*identity, {});
        parts.resolver.look_up(key, std::move(token), client, std::move(finish));
    });
}

void Identities::stop_calling_back() {
    parts_->worker.run([this] { parts_->calls_back = false; });
}

TokenReport Identities::investigate(std::string_view token) {
    auto promise = std::make_shared<std::promise<TokenReport>>();
    std::future<TokenReport> report = promise->get_future();
    parts_->worker.run([&] {
        parts_->resolver.look_up(parts_->cache.key_of(token), std::string(token), std::nullopt,
                                 [promise = std::move(promise)](const shared::identity &, const TokenReport &found) {
                                     promise->set_value(found);
                                 });
    });
    return report.get();
}

std::vector<SourceHealth> Identities::health() const {
    std::vector<SourceHealth> sources;
    parts_->worker.run([&] { sources = parts_->resolver.health(); });
    return sources;
}

void Identities::sweep_cache() const { parts_->cache.sweep(); }

RegisteredTokens &Identities::registered() { return parts_->registered; }

} // namespace penstock
