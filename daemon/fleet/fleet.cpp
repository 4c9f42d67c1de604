// This host's part in a fleet that shares its limits through Redis.
#include "daemon/fleet/fleet.h"

#include <shared_mutex>
#include <utility>

#include "daemon/control/facts.h"
#include "daemon/fleet/broker.h"
#include "daemon/fleet/bytes.h"
#include "daemon/fleet/membership.h"
#include "daemon/fleet/replicator.h"
#include "daemon/identity/registered_tokens.h"
#include "daemon/kernel/kernel.h"
#include "daemon/support/periodic.h"
#include "daemon/support/small_file.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

std::optional<RedisAddress> address_in(const Policy &policy) {
    if (!policy.fleet) return std::nullopt;
    const FleetPolicy &fleet = *policy.fleet;
    return RedisAddress{.host = fleet.redis.host,
                        .port = fleet.redis.port,
                        .user = fleet.user,
                        .password = fleet.password_file.empty() ? fleet.password : read_secret(fleet.password_file),
                        .database = fleet.database};
}

std::int64_t shifted(std::int64_t time_us, std::int64_t by_us) { return time_us ? time_us + by_us : 0; }

// Everything that exists only while the policy names a Redis.
struct Link {
    Link(RedisAddress redis, Kernel &kernel, Database &database, Facts &facts, RegisteredTokens &tokens)
        : address(std::move(redis)), membership(kernel, database),
          replicator(address, database, membership,
                     [this, &facts, &tokens](std::span<const Change> changes) { enforce(changes, facts, tokens); }),
          broker(kernel, address, membership, [this](std::int64_t epoch) { replicator.connect(epoch); }),
          saver("cannot save what is known of the fleet", 200ms, [this] { membership.save(); }) {}

    void announce(std::span<const Fact> facts) {
        std::vector<Change> changes;
        for (const Fact &fact : facts) {
            if (fact.kind == FactKind::reset) {
                broker.refill(from_bytes<shared::bucket_key>(fact.key));
            } else {
                changes.push_back({static_cast<int>(fact.kind), fact.key, fact.value,
                                   shifted(fact.time_us, membership.skew_us()), membership.fleet_time_us()});
            }
        }
        if (!changes.empty()) replicator.announce(changes);
    }

    void announce(std::span<const Registration> registrations) {
        std::vector<Change> changes;
        for (const auto &[digest, org] : registrations) {
            changes.push_back({.kind = token_kind,
                               .key = std::string(digest.begin(), digest.end()),
                               .value = org.empty() ? std::nullopt : std::optional(org),
                               .version = membership.fleet_time_us()});
        }
        replicator.announce(changes);
    }

    void enforce(std::span<const Change> changes, Facts &facts, RegisteredTokens &tokens) const {
        std::vector<Fact> new_facts;
        std::vector<Registration> registrations;
        for (const Change &change : changes) {
            if (change.kind == token_kind) {
                registrations.push_back({from_bytes<Sha256>(change.key), change.value.value_or("")});
            } else {
                new_facts.push_back({static_cast<FactKind>(change.kind), change.key, change.value,
                                     shifted(change.time_us, -membership.skew_us())});
            }
        }
        if (!new_facts.empty()) facts.apply(new_facts);
        if (!registrations.empty()) tokens.apply(registrations, RegisteredTokens::Origin::fleet);
    }

    const RedisAddress address;
    Membership membership;
    Replicator replicator;
    Broker broker;
    Periodic saver;
};

} // namespace

struct Fleet::Parts {
    Kernel &kernel;
    Database &database;
    Facts &facts;
    RegisteredTokens &tokens;
    std::shared_mutex mutex;
    std::unique_ptr<Link> link;

    template <typename Use>
    void with_link(Use &&use) {
        const std::shared_lock lock(mutex);
        if (link) use(*link);
    }

    // The old link ends outside the lock, as its threads may be waiting for a command that needs it.
    void replace_link(std::unique_ptr<Link> next) {
        std::unique_lock lock(mutex);
        link.swap(next);
        lock.unlock();
    }
};

Fleet::Fleet(Kernel &kernel, Database &database, Facts &facts, RegisteredTokens &tokens)
    : parts_(new Parts{.kernel = kernel, .database = database, .facts = facts, .tokens = tokens}) {
    kernel.settings().fleet_is_up = false;
    facts.listen([this](std::span<const Fact> news) { parts_->with_link([&](Link &link) { link.announce(news); }); });
    tokens.listen([this](std::span<const Registration> news, RegisteredTokens::Origin origin) {
        if (origin == RegisteredTokens::Origin::this_host) parts_->with_link([&](Link &link) { link.announce(news); });
    });
}

Fleet::~Fleet() { leave(); }

void Fleet::leave() { parts_->replace_link(nullptr); }

void Fleet::check(const Policy &policy) { address_in(policy); }

void Fleet::configure(const Policy &policy) {
    const std::optional<RedisAddress> address = address_in(policy);
    bool is_unchanged = false;
    parts_->with_link([&](const Link &link) { is_unchanged = link.address == address; });
    if (is_unchanged) return;

    leave();
    if (!address) {
        parts_->kernel.settings().fleet_hosts = 0;
        return;
    }
    parts_->replace_link(
        std::make_unique<Link>(*address, parts_->kernel, parts_->database, parts_->facts, parts_->tokens));
    parts_->with_link([](Link &link) { link.broker.standing().await_first_news(Redis::patience); });
}

void Fleet::await_leases(std::function<void()> done) {
    parts_->with_link([&](Link &link) { link.broker.await_leases(done); });
    if (done) done();
}

std::optional<FleetStatus> Fleet::status() const {
    std::optional<FleetStatus> status;
    parts_->with_link([&](Link &link) {
        const std::string problem = link.broker.standing().problem();
        status = {link.address.text(), problem.empty(), link.membership.hosts(), problem};
    });
    return status;
}

bool Fleet::for_each_balance(const std::optional<shared::bucket_key> &only, const BalanceVisitor &visit) const {
    std::optional<RedisAddress> address;
    parts_->with_link([&](Link &link) {
        if (link.broker.standing().is_up()) address = link.address;
    });
    if (!address) return false;

    try {
        Redis redis(*address);
        Bank("reader").for_each_balance(
            redis, only, [&](const SharedBalance &found) { visit(found.key, found.figures, found.balance); });
        return true;
    } catch (const RedisError &) {
        return false;
    }
}

} // namespace penstock
