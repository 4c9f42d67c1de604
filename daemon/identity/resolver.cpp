// Takes a token to one source after another, once however many requests wait for it.
#include "daemon/identity/resolver.h"

#include <algorithm>
#include <utility>

#include "daemon/identity/introspector.h"
#include "daemon/identity/jwt_verifier.h"
#include "daemon/policy/names.h"
#include "daemon/support/log.h"
#include "daemon/support/worker.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto request_wait_max = 2s;
constexpr auto review_interval = 5ms;
constexpr __u64 grace_max_us = 10 * SECOND_US; // between tries to confirm a known token with a source that is down

// Covers whatever could change an answer.
__u32 settings_tag_of(const IdentityPolicy &policy) {
    const JwtSource jwt = policy.jwt.value_or(JwtSource{});
    const IntrospectionSource service = policy.introspection.value_or(IntrospectionSource{});
    std::string text = policy.registered ? "registered" : "";
    for (const std::string &setting : {jwt.jwks, jwt.org_claim, jwt.plan_claim, jwt.issuer, jwt.audience, service.url,
                                       service.org_field, service.plan_field, service.client_id,
                                       service.client_secret_file.string(), std::to_string(policy.cache.count())}) {
        text += '\0' + setting;
    }
    return tag_of(sha256(text));
}

} // namespace

struct Resolver::Lookup {
    // What the sources so far have said.
    struct Progress {
        size_t next_source = 0;
        std::string reasons;
        __u64 rejected_until_us = forever_us;
        bool inconclusive = false;
    };

    Lookup(const TokenCache::Key &key, std::string token) : key(key), question(std::move(token)) {}

    std::pair<__u64, __u64> place() const { return {key.words[0], key.words[1]}; }

    void tell_waiters(const shared::identity &identity, TokenReport report) {
        report.fingerprint = identity.fingerprint;
        for (const Waiter &waiter : std::exchange(waiters, {})) waiter(identity, report);
    }

    TokenCache::Key key;
    Question question;
    std::optional<shared::address> payer;
    std::optional<SourceKind> known_from; // if this only confirms an earlier answer
    bool overdue = false;                 // it goes on, but no request waits for it any more
    Progress progress;
    std::vector<Waiter> waiters;
};

Resolver::Resolver(const LimitClock &clock, const TokenCache &cache, const RegisteredTokens &registered, Worker &worker)
    : clock_(clock), cache_(cache), registered_(registered), worker_(worker) {
    worker_.repeat(1s, "cannot maintain the identity sources", [this] { maintain(); });
}

Resolver::~Resolver() = default;

void Resolver::configure(const IdentityPolicy &policy) {
    const __u32 tag = settings_tag_of(policy);
    if (tag == settings_tag_) {
        for (const auto &source : sources_) source->reload();
        return;
    }
    std::unique_ptr<Source> introspector;
    if (policy.introspection) introspector = std::make_unique<Introspector>(policy, clock_, worker_);
    std::vector<std::unique_ptr<Source>> sources;
    // Last of what can fail, since loading its keys withdraws the tokens that others signed.
    if (policy.jwt) sources.push_back(std::make_unique<JwtVerifier>(policy, clock_, cache_, worker_));
    if (introspector) sources.push_back(std::move(introspector));

    sources_ = std::move(sources);
    settings_tag_ = tag;
    uses_registered_ = policy.registered;
    grace_us_ = std::min<__u64>(policy.cache.count(), grace_max_us);
    cache_.forget_known([tag](const shared::provenance &provenance) { return provenance.settings != tag; });
    cache_.forget_unknown_tokens();
    for (const auto &[place, lookup] : decltype(lookups_)(lookups_)) begin(lookup);
}

void Resolver::look_up(const TokenCache::Key &key, std::string token, const std::optional<shared::address> &client,
                       Waiter waiter) {
    const auto [entry, is_new] = lookups_.try_emplace({key.words[0], key.words[1]});
    if (is_new) entry->second = std::make_shared<Lookup>(key, std::move(token));
    const LookupPointer lookup = entry->second;
    lookup->waiters.push_back(std::move(waiter));
    if (lookup->overdue) answer_for_now(*lookup);
    if (!is_new) return;

    lookup->payer = client;
    begin(lookup);
    if (lookup->waiters.empty()) return;
    worker_.post_after(request_wait_max, [this, unfinished = std::weak_ptr(lookup)] {
        const LookupPointer late = unfinished.lock();
        if (late && !late->waiters.empty()) answer_for_now(*late);
    });
}

void Resolver::begin(const LookupPointer &lookup) {
    lookup->progress = {};
    const auto entry = cache_.known(lookup->key);
    lookup->known_from = entry ? std::optional(SourceKind{entry->provenance.source}) : std::nullopt;
    if (is_settled_by_registration(lookup)) return;
    if (uses_registered_) {
        const Answer answer = database_failure_.empty() ? Answer::rejection("it is not registered")
                                                        : Answer::unavailability(database_failure_);
        note_refusal(SourceKind::registered, answer, *lookup);
    }
    try_next_source(lookup);
}

bool Resolver::is_settled_by_registration(const LookupPointer &lookup) {
    if (!uses_registered_) return false;
    std::optional<std::string> org;
    try {
        org = registered_.org_of(lookup->question.digest);
        database_failure_.clear();
    } catch (const std::runtime_error &error) {
        database_failure_ = error.what();
    }
    if (org) conclude_vouched(SourceKind::registered, {.kind = Answer::Kind::vouched, .org = *org}, lookup);
    return org.has_value();
}

void Resolver::try_next_source(const LookupPointer &lookup) {
    if (lookup->progress.next_source == sources_.size()) return conclude_unvouched(lookup);
    Source &source = *sources_[lookup->progress.next_source++];
    if (const std::optional<Answer> rejection = source.screen(lookup->question)) {
        return hear(source.kind, *rejection, lookup);
    }
    if (lookup->payer && !lookup->known_from) return ask_within_budget(source, lookup);

    // A known token does not wait for a source that is down.
    if (lookup->payer && lookup->known_from == source.kind && !source.health().up) answer_for_now(*lookup);
    source.ask(lookup->question, [this, &source, lookup](const Answer &answer) { hear(source.kind, answer, lookup); });
}

void Resolver::ask_within_budget(Source &source, const LookupPointer &lookup) {
    source.budget.borrow(*lookup->payer, boot_clock_us(), [this, &source, lookup](bool granted) {
        if (!granted) return hear(source.kind, Answer::unavailability("too many unknown tokens are arriving"), lookup);
        source.ask(lookup->question, [this, &source, lookup](const Answer &answer) {
            source.budget.settle(*lookup->payer, answer.vouched());
            hear(source.kind, answer, lookup);
        });
    });
    review_budgets_soon();
}

void Resolver::note_refusal(SourceKind source, const Answer &answer, Lookup &lookup) {
    Lookup::Progress &progress = lookup.progress;
    progress.reasons +=
        (progress.reasons.empty() ? "" : "; ") + std::string(source_name(source)) + ": " + answer.reason;
    progress.rejected_until_us = std::min(progress.rejected_until_us, answer.fresh_until_us);
    if (answer.kind == Answer::Kind::unavailable) {
        progress.inconclusive = true;
    } else if (source == lookup.known_from) {
        cache_.forget(lookup.key);
    }
}

void Resolver::hear(SourceKind source, const Answer &answer, const LookupPointer &lookup) {
    if (is_settled_by_registration(lookup)) return; // it may have been registered while we waited
    if (answer.vouched()) return conclude_vouched(source, answer, lookup);
    note_refusal(source, answer, *lookup);
    try_next_source(lookup);
}

void Resolver::conclude_vouched(SourceKind source, const Answer &answer, const LookupPointer &lookup) {
    const Question &question = lookup->question;
    // What is registered is one exact spelling, and `token list` has only its digest to go by.
    const __u64 fingerprint = source == SourceKind::registered ? leading_word(question.digest) : question.fingerprint;
    shared::known_token entry{.fresh_until_us = answer.fresh_until_us,
                              .expires_us = answer.expires_us,
                              .provenance = {.settings = *settings_tag_,
                                             .token = tag_of(question.digest),
                                             .signing_key = answer.signing_key,
                                             .source = static_cast<__u8>(source)},
                              .identity = {.fingerprint = fingerprint, .plan = plan_id(answer.plan)}};
    set_org(entry.identity, answer.org);
    lookups_.erase(lookup->place());
    cache_.keep_known(lookup->key, entry);
    lookup->tell_waiters(entry.identity, {.org = answer.org, .plan = answer.plan, .source = source_name(source)});
}

void Resolver::conclude_unvouched(const LookupPointer &lookup) {
    lookups_.erase(lookup->place());
    if (lookup->progress.inconclusive) return answer_for_now(*lookup);
    const __u64 fingerprint = lookup->question.fingerprint;
    const std::string &reasons = lookup->progress.reasons;
    cache_.keep_unknown_token(lookup->key, {lookup->progress.rejected_until_us, fingerprint});
    lookup->tell_waiters({.fingerprint = fingerprint},
                         {.reason = reasons.empty() ? "the policy's [identity] names no source of tokens" : reasons});
}

void Resolver::answer_for_now(Lookup &lookup) {
    lookup.overdue = true;
    const shared::identity identity = cache_.postpone(lookup.key, lookup.question.fingerprint, grace_us_);
    TokenReport report{.org = {identity.org, identity.org_length},
                       .reason = lookup.progress.inconclusive ? lookup.progress.reasons
                                                              : "the identity service has not answered in time"};
    if (identity.org_length && lookup.known_from) report.source = source_name(*lookup.known_from);
    lookup.tell_waiters(identity, report);
}

void Resolver::review_budgets_soon() {
    const auto has_waiters = [](const auto &source) { return source->budget.has_waiters(); };
    if (review_is_due_ || std::ranges::none_of(sources_, has_waiters)) return;
    review_is_due_ = true;
    worker_.post_after(review_interval, [this] {
        review_is_due_ = false;
        for (const auto &source : sources_) source->budget.review(boot_clock_us());
        review_budgets_soon();
    });
}

void Resolver::maintain() {
    for (const auto &source : sources_) {
        source->budget.forget_idle(boot_clock_us());
        source->maintain();
    }
    for (const SourceHealth &source : health()) {
        if (std::exchange(logged_as_down_[source.name], !source.up) == !source.up) continue;
        if (source.up) log_info("identity source " + source.name + " is up again");
        if (!source.up) log_warning(outage_warning(source));
    }
}

std::vector<SourceHealth> Resolver::health() const {
    std::vector<SourceHealth> all;
    if (uses_registered_)
        all.push_back({source_name(SourceKind::registered), database_failure_.empty(), database_failure_});
    for (const auto &source : sources_) all.push_back(source->health());
    return all;
}

} // namespace penstock
