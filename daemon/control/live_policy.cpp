// The policy file together with what has been changed while running.
#include "daemon/control/live_policy.h"

#include "daemon/control/unix_time.h"
#include "daemon/kernel/kernel.h"
#include "daemon/policy/figures.h"
#include "daemon/policy/suggestion.h"
#include "daemon/store/database.h"
#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

// An override's fact has the key "LIMIT ORG", and the value "CAPACITY REFILL" or "QUOTA".
std::string override_key(const std::string &limit, const std::string &org) { return limit + " " + org; }

Fact to_fact(const TimedOverride &timed) {
    const auto &[limit, org, figures] = timed.change;
    const std::string capacity = figures.kind == shared::LIMIT_BUCKET ? std::to_string(figures.capacity) + " " : "";
    return {FactKind::limit_override, override_key(limit, org), capacity + rate_text(figures), timed.ends_us};
}

TimedOverride to_override(const Fact &fact) {
    const std::size_t space = fact.key.find(' ');
    const std::vector<std::string_view> words = split(*fact.value, " ");
    const shared::figures figures = words.size() == 1
                                        ? quota_figures(words[0])
                                        : bucket_figures(parse_number<std::int64_t>(words[0]).value_or(0), words[1]);
    return {{fact.key.substr(0, space), fact.key.substr(space + 1), figures}, fact.time_us};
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
      periodic_("cannot end an override", std::chrono::milliseconds(200), [this] { end_overrides(); }) {
    DatabaseReader reader(database);
    Statement row = reader.prepare("SELECT observing FROM chosen_mode");
    if (row.next()) chosen_mode_ = row.integer(0) ? Mode::observe : Mode::enforce;
    for (const FactKind kind : {FactKind::limit_override, FactKind::plan}) {
        facts.observe(kind, [this](std::span<const Fact>) { republish(); });
    }
}

void LivePolicy::set_policy(const Policy &policy) {
    const std::lock_guard lock(mutex_);
    publish(policy);
    policy_ = policy;
    if (chosen_mode_ == policy.mode) store_mode(std::nullopt);
}

void LivePolicy::set_hosts_down(std::set<std::string> urls) {
    const std::lock_guard lock(mutex_);
    hosts_down_ = std::move(urls);
    if (policy_) publish(*policy_);
}

void LivePolicy::set_mode(Mode mode) {
    const std::lock_guard lock(mutex_);
    store_mode(mode == policy_->mode ? std::nullopt : std::optional(mode));
    publish(*policy_);
}

bool LivePolicy::mode_differs_from_file() const {
    const std::lock_guard lock(mutex_);
    return chosen_mode_.has_value();
}

// Only what is known to compile is stored, so that no command can keep the daemon from starting again.
void LivePolicy::set_override(const TimedOverride &timed) {
    const auto generation = kernel_.generation();
    check_override(generation->policy, timed.change);
    LiveState trial = stored_state();
    trial.overrides.push_back(timed.change);
    compile(generation->policy, trial);
    facts_.announce({{to_fact(timed)}});
}

bool LivePolicy::remove_override(const std::string &limit, const std::string &org) {
    return remove(FactKind::limit_override, override_key(limit, org));
}

std::vector<TimedOverride> LivePolicy::overrides() const {
    const std::int64_t now_us = unix_us(kernel_.now());
    std::vector<TimedOverride> overrides;
    facts_.for_each(FactKind::limit_override, [&](const Fact &fact) {
        if (!fact.time_us || fact.time_us > now_us) overrides.push_back(to_override(fact));
    });
    return overrides;
}

void LivePolicy::set_plan(const std::string &org, const std::string &plan) {
    const auto generation = kernel_.generation();
    check_plan(generation->policy, plan);
    LiveState trial = stored_state();
    trial.plans[org] = plan;
    compile(generation->policy, trial);
    facts_.announce({{Fact{FactKind::plan, org, plan}}});
}

bool LivePolicy::remove_plan(const std::string &org) { return remove(FactKind::plan, org); }

std::map<std::string, std::string> LivePolicy::plans() const {
    std::map<std::string, std::string> plans;
    facts_.for_each(FactKind::plan, [&](const Fact &fact) { plans.emplace(fact.key, *fact.value); });
    return plans;
}

std::string LivePolicy::plan_of(const std::string &org) const {
    return facts_.find(FactKind::plan, {&org, 1}).front().value.value_or("");
}

LiveState LivePolicy::stored_state() const {
    LiveState state{.plans = plans()};
    for (const TimedOverride &timed : overrides()) state.overrides.push_back(timed.change);
    return state;
}

bool LivePolicy::remove(FactKind kind, const std::string &key) {
    if (!facts_.find(kind, {&key, 1}).front().value) return false;
    facts_.announce({{Fact{kind, key, std::nullopt}}});
    return true;
}

void LivePolicy::store_mode(std::optional<Mode> mode) {
    Transaction transaction(database_);
    transaction.prepare("DELETE FROM chosen_mode").run();
    if (mode) transaction.prepare("INSERT INTO chosen_mode VALUES (1, ?)").run(mode == Mode::observe);
    transaction.commit();
    chosen_mode_ = mode;
}

void LivePolicy::publish(const Policy &policy) {
    Policy in_force = policy;
    in_force.mode = chosen_mode_.value_or(policy.mode);
    LiveState state = stored_state();
    state.hosts_down = hosts_down_;
    CompiledPolicy compiled = compile(in_force, state);
    kernel_.publish(std::move(in_force), std::move(compiled));

    std::int64_t next_end_us = 0;
    facts_.for_each(FactKind::limit_override, [&](const Fact &fact) {
        if (fact.time_us && (!next_end_us || fact.time_us < next_end_us)) next_end_us = fact.time_us;
    });
    next_end_us_ = next_end_us;
}

void LivePolicy::republish() {
    const std::lock_guard lock(mutex_);
    if (policy_) publish(*policy_);
}

void LivePolicy::end_overrides() {
    const std::int64_t next_end_us = next_end_us_;
    const std::int64_t now_us = unix_us(kernel_.now());
    if (!next_end_us || next_end_us > now_us) return;
    facts_.expire(FactKind::limit_override, now_us);
    log_info("a live override has reached its end");
}

} // namespace penstock
