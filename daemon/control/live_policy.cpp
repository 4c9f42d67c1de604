// The policy file together with what has been changed while running.
#include "daemon/control/live_policy.h"

#include <algorithm>

#include "daemon/control/unix_time.h"
#include "daemon/kernel/kernel.h"
#include "daemon/policy/figures.h"
#include "daemon/policy/suggestion.h"
#include "daemon/store/database.h"
#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

// An override's fact has the value "CAPACITY REFILL" or "QUOTA". A lasting one has the key "LIMIT ORG", and timed ones
// have "LIMIT@1 ORG", "LIMIT@2 ORG" and so on, so that a fleet shares each by itself. Version 0.1.0 knew no layers, so
// one in layer 0 may have an end too.
std::string override_key(const TimedOverride &timed) {
    return timed.change.limit + (timed.layer ? "@" + std::to_string(timed.layer) : "") + " " + timed.change.org;
}

std::int64_t end_of(const TimedOverride &timed) { return timed.ends_us ? timed.ends_us : INT64_MAX; }

Fact removal_of(const TimedOverride &timed) { return {FactKind::limit_override, override_key(timed), std::nullopt}; }

Fact to_fact(const TimedOverride &timed) {
    const shared::figures &figures = timed.change.figures;
    const std::string capacity = figures.kind == shared::LIMIT_BUCKET ? std::to_string(figures.capacity) + " " : "";
    return {FactKind::limit_override, override_key(timed), capacity + rate_text(figures), timed.ends_us};
}

TimedOverride to_override(const Fact &fact) {
    const std::size_t space = fact.key.find(' ');
    const std::vector<std::string_view> words = split(*fact.value, " ");
    const shared::figures figures = words.size() == 1
                                        ? quota_figures(words[0])
                                        : bucket_figures(parse_number<std::int64_t>(words[0]).value_or(0), words[1]);
    const std::vector<std::string_view> name = split(std::string_view(fact.key).substr(0, space), "@");
    const unsigned layer = name.size() > 1 ? parse_number<unsigned>(name[1]).value_or(0) : 0;
    return {{std::string(name.at(0)), fact.key.substr(space + 1), figures}, fact.time_us, layer};
}

void check_plan(const Policy &policy, const std::string &plan) {
    if (policy.plans.contains(plan)) return;
    std::vector<std::string_view> known;
    known.reserve(policy.plans.size());
    for (const auto &[name, figures] : policy.plans) known.push_back(name);
    throw std::invalid_argument("there is no plan " + in_quotes(plan) + "; " + suggestion(plan, known));
}

} // namespace

LivePolicy::LivePolicy(Kernel &kernel, Database &database, Facts &facts)
    : kernel_(kernel), database_(database), facts_(facts),
      periodic_("cannot clear away an override", std::chrono::milliseconds(200), [this] { end_overrides(); }) {
    DatabaseReader reader(database);
    Statement row = reader.prepare("SELECT observing FROM chosen_mode");
    if (row.next()) chosen_mode_ = row.integer(0) ? Mode::observe : Mode::enforce;
    for (const FactKind kind : {FactKind::limit_override, FactKind::plan}) {
        facts.observe(kind, [this](std::span<const Fact>) { republish(); });
    }
}

void LivePolicy::set_policy(const Policy &policy) {
    const std::lock_guard lock(mutex_);
    publish(policy, chosen_mode_);
    policy_ = policy;
}

void LivePolicy::set_hosts_down(std::set<std::string> urls) {
    const std::lock_guard lock(mutex_);
    hosts_down_ = std::move(urls);
    if (policy_) publish(*policy_, chosen_mode_);
}

bool LivePolicy::set_mode(Mode mode) {
    const std::lock_guard lock(mutex_);
    publish(*policy_, mode);
    return store_mode(mode == policy_->mode ? std::nullopt : std::optional(mode));
}

void LivePolicy::forget_mode_if_file_agrees() {
    const std::lock_guard lock(mutex_);
    if (chosen_mode_ == policy_->mode) store_mode(std::nullopt);
}

bool LivePolicy::mode_differs_from_file() const {
    const std::lock_guard lock(mutex_);
    return chosen_mode_.has_value();
}

// Only what is known to compile is stored, so that no command can keep the daemon from starting again.
LivePolicy::OverrideChange LivePolicy::set_override(TimedOverride timed) {
    const std::lock_guard lock(overrides_mutex_);
    const auto generation = kernel_.generation();
    check_override(generation->policy, timed.change);
    LiveState trial = state_with(overrides());
    trial.overrides.push_back(timed.change);
    compile(generation->policy, trial);

    OverrideChange change;
    for (const TimedOverride &other : overrides_of(timed.change.limit, timed.change.org)) {
        (end_of(other) <= end_of(timed) ? change.replaced : change.underneath).push_back(other);
    }
    timed.layer = timed.ends_us ? 1 : 0;
    while (std::ranges::count(change.underneath, timed.layer, &TimedOverride::layer)) timed.layer++;

    std::vector<Fact> facts{to_fact(timed)};
    for (const TimedOverride &other : change.replaced) {
        if (other.layer != timed.layer) facts.push_back(removal_of(other));
    }
    facts_.announce(facts);
    return change;
}

bool LivePolicy::remove_overrides(const std::string &limit, const std::string &org) {
    const std::lock_guard lock(overrides_mutex_);
    std::vector<Fact> removals;
    for (const TimedOverride &timed : overrides_of(limit, org)) removals.push_back(removal_of(timed));
    if (!removals.empty()) facts_.announce(removals);
    return !removals.empty();
}

std::vector<TimedOverride> LivePolicy::overrides() const {
    const std::int64_t now_us = unix_us(kernel_.now());
    std::vector<TimedOverride> overrides;
    facts_.for_each(FactKind::limit_override, [&](const Fact &fact) {
        if (!fact.time_us || fact.time_us > now_us) overrides.push_back(to_override(fact));
    });
    std::ranges::sort(overrides, {}, [](const TimedOverride &timed) {
        return std::tuple(std::string_view(timed.change.limit), std::string_view(timed.change.org), end_of(timed),
                          timed.layer);
    });
    return overrides;
}

std::vector<TimedOverride> LivePolicy::overrides_of(const std::string &limit, const std::string &org) const {
    std::vector<TimedOverride> found = overrides();
    std::erase_if(found,
                  [&](const TimedOverride &timed) { return timed.change.limit != limit || timed.change.org != org; });
    return found;
}

void LivePolicy::set_plan(const std::string &org, const std::string &plan) {
    const auto generation = kernel_.generation();
    check_plan(generation->policy, plan);
    LiveState trial = state_with(overrides());
    trial.plans[org] = plan;
    compile(generation->policy, trial);
    facts_.announce({{Fact{FactKind::plan, org, plan}}});
}

bool LivePolicy::remove_plan(const std::string &org) {
    if (plan_of(org).empty()) return false;
    facts_.announce({{Fact{FactKind::plan, org, std::nullopt}}});
    return true;
}

std::map<std::string, std::string> LivePolicy::plans() const {
    std::map<std::string, std::string> plans;
    facts_.for_each(FactKind::plan, [&](const Fact &fact) { plans.emplace(fact.key, *fact.value); });
    return plans;
}

std::string LivePolicy::plan_of(const std::string &org) const {
    return facts_.find(FactKind::plan, {&org, 1}).front().value.value_or("");
}

// Of the overrides that fit the policy, compile() lets the last one hold.
LiveState LivePolicy::state_with(const std::vector<TimedOverride> &overrides) const {
    LiveState state{.plans = plans()};
    for (auto timed = overrides.rbegin(); timed != overrides.rend(); ++timed) state.overrides.push_back(timed->change);
    return state;
}

// The mode is how an operator stops the refusals in an emergency, so it must not depend on the disk.
bool LivePolicy::store_mode(std::optional<Mode> mode) {
    chosen_mode_ = mode;
    return database_.write_or_defer([mode](Transaction &transaction) {
        transaction.prepare("DELETE FROM chosen_mode").run();
        if (mode) transaction.prepare("INSERT INTO chosen_mode VALUES (1, ?)").run(mode == Mode::observe);
    });
}

void LivePolicy::publish(const Policy &policy, std::optional<Mode> chosen_mode) {
    Policy in_force = policy;
    in_force.mode = chosen_mode.value_or(policy.mode);
    const std::vector<TimedOverride> running = overrides();
    LiveState state = state_with(running);
    state.hosts_down = hosts_down_;
    CompiledPolicy compiled = compile(in_force, state);
    kernel_.publish(std::move(in_force), std::move(compiled));
    next_end_us_ = running.empty() ? INT64_MAX : end_of(std::ranges::min(running, {}, end_of));
}

void LivePolicy::republish() {
    const std::lock_guard lock(mutex_);
    if (policy_) publish(*policy_, chosen_mode_);
}

// An override ends on time even if its row cannot be deleted: the row is ignored, and goes with the next to end.
void LivePolicy::end_overrides() {
    const std::int64_t now_us = unix_us(kernel_.now());
    if (next_end_us_ > now_us) return;
    republish();
    log_info("a live override has reached its end");
    facts_.expire(FactKind::limit_override, now_us);
}

} // namespace penstock
