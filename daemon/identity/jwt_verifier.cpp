// Accepts JWTs that a key of the JWKS signed, and keeps that JWKS up to date.
#include "daemon/identity/jwt_verifier.h"

#include <nlohmann/json.hpp>

#include "daemon/identity/claims.h"
#include "daemon/identity/token_cache.h"
#include "daemon/support/log.h"
#include "daemon/support/small_file.h"

namespace penstock {
namespace {

// Signature checks are cheap (a millisecond at most), so the budget refills fast and a lookup may wait for it.
Budget::Rates signature_rates() {
    return {.each_address = {1000, SECOND_US / 200},
            .all_addresses = {2000, SECOND_US / 500},
            .refill_wait_max_us = Budget::wait_max_us};
}

// A token that no key verifies may have been signed with a new key, so it triggers an early fetch of the JWKS. Anybody
// can send such a token, so these fetches are rate-limited.
constexpr __u32 early_refresh_burst = 3;
constexpr __u64 early_refresh_interval_us = 2 * SECOND_US;
constexpr __u64 retry_interval_us = 5 * SECOND_US;

bool is_meant_for(const nlohmann::json &claims, const std::string &audience) {
    const auto claim = claims.find("aud");
    // A string is iterated as a list of one.
    return claim != claims.end() && !claim->is_object() &&
           std::find(claim->begin(), claim->end(), audience) != claim->end();
}

} // namespace

JwtVerifier::JwtVerifier(const IdentityPolicy &policy, const LimitClock &clock, const TokenCache &cache, Worker &worker)
    : Source(SourceKind::jwt, signature_rates()), settings_(*policy.jwt), refresh_interval_us_(policy.cache.count()),
      clock_(clock), cache_(cache), early_refreshes_(early_refresh_burst, early_refresh_interval_us) {
    if (settings_.jwks_is_url) fetcher_.emplace(worker);
    refresh();
    if (!fetcher_ && keys_.empty()) throw std::runtime_error(unusable_jwks_error(settings_.jwks, failure_));
}

Answer JwtVerifier::check_claims(const Jwt &jwt) const {
    const nlohmann::json claims = parse_json(jwt.claims);
    if (!claims.is_object()) return Answer::rejection("its claims are not a JSON object");
    if (!settings_.issuer.empty() && text_member(claims, "iss") != settings_.issuer) {
        return Answer::rejection("its issuer is not " + settings_.issuer);
    }
    if (!settings_.audience.empty() && !is_meant_for(claims, settings_.audience)) {
        return Answer::rejection("its audience is not " + settings_.audience);
    }
    return read_claims(claims, settings_.org_claim, settings_.plan_claim, clock_.now());
}

std::optional<Answer> JwtVerifier::screen(const ParsedToken &token) const {
    if (!token.jwt) return Answer::rejection("it is not a JWT");
    if (!is_accepted_algorithm(token.jwt->algorithm)) return Answer::rejection("its algorithm is not RS, PS or ES");
    if (token.jwt->has_critical_extensions) return Answer::rejection("its header has critical extensions");
    Answer answer = check_claims(*token.jwt);
    if (answer.accepted()) return std::nullopt;
    return answer;
}

std::optional<Answer> JwtVerifier::verified(const Jwt &jwt) const {
    const std::optional<__u32> key = keys_.verify(jwt);
    if (!key) return std::nullopt;
    Answer answer = check_claims(jwt);
    answer.signing_key = *key;
    return answer;
}

Answer JwtVerifier::unverified() const {
    if (!failure_.empty())
        return Answer::unavailability("its signature cannot be checked: the JWKS is down: " + failure_);
    return Answer::rejection("no key of the JWKS verifies its signature",
                             clock_.now().now_us + early_refresh_interval_us);
}

void JwtVerifier::ask(const ParsedToken &token, Reply reply) {
    const Jwt &jwt = *token.jwt;
    if (const std::optional<Answer> answer = verified(jwt)) return reply(*answer);

    if (fetcher_ && !refreshing_) {
        if (early_refreshes_.wait_us(boot_clock_us())) return reply(unverified());
        early_refreshes_.spend(boot_clock_us());
    }
    after_refresh_.emplace_back([this, &jwt, reply = std::move(reply), tried = keys_.tags()] {
        const std::optional<Answer> answer = keys_.tags() == tried ? std::nullopt : verified(jwt);
        reply(answer ? *answer : unverified());
    });
    refresh();
}

void JwtVerifier::maintain() {
    if (!fetcher_ || boot_clock_us() >= next_refresh_us_) refresh();
}

void JwtVerifier::refresh() {
    if (std::exchange(refreshing_, true)) return;
    if (fetcher_) {
        fetcher_->fetch({.url = settings_.jwks}, [this](const FetchResult &result) { finish_refresh(result); });
    } else {
        finish_refresh(read_jwks_file());
    }
}

FetchResult JwtVerifier::read_jwks_file() const {
    try {
        return {.body = read_small_file(settings_.jwks)};
    } catch (const std::system_error &error) {
        return {.failure = error.code().message()};
    }
}

// After a failure the keys stay as they were.
void JwtVerifier::finish_refresh(const FetchResult &result) {
    refreshing_ = false;
    failure_ = result.failure;
    try {
        if (failure_.empty() && (keys_.empty() || result.body != document_)) {
            replace_keys(Jwks(result.body));
            document_ = result.body;
        }
    } catch (const std::runtime_error &error) {
        failure_ = error.what();
    }
    next_refresh_us_ =
        boot_clock_us() + std::min(refresh_interval_us_, failure_.empty() ? forever_us : retry_interval_us);
    for (const auto &waiter : std::exchange(after_refresh_, {})) waiter();
}

void JwtVerifier::replace_keys(Jwks keys) {
    const std::set<__u32> tags = keys.tags();
    if (tags != keys_.tags()) {
        cache_.forget_known([&](const shared::provenance &entry) {
            return SourceKind{entry.source} == kind && !tags.contains(entry.signing_key);
        });
        cache_.forget_unknown_tokens();
    }
    for (const Jwks::SkippedKey &key : keys.skipped()) {
        if (std::ranges::count(keys_.skipped(), key.text, &Jwks::SkippedKey::text)) continue;
        (key.is_for_encryption ? log_info : log_warning)(skipped_key_warning(key));
    }
    keys_ = std::move(keys);
}

SourceHealth JwtVerifier::health() const {
    const size_t count = keys_.tags().size();
    SourceHealth health{source_name(kind), failure_.empty(), std::to_string(count) + (count == 1 ? " key" : " keys")};
    for (const Jwks::SkippedKey &key : keys_.skipped()) {
        if (key.is_for_encryption) {
            health.detail += "; skipped " + key.text;
        } else {
            health.warnings.push_back(skipped_key_warning(key));
        }
    }
    if (!health.up) health.detail = "cannot load the JWKS: " + failure_;
    return health;
}

} // namespace penstock
