// Accepts JWTs that a key of the JWKS signed, and keeps that JWKS up to date.
#pragma once

#include "daemon/datapath/clock.h"
#include "daemon/identity/fetcher.h"
#include "daemon/identity/jwks.h"
#include "daemon/identity/source.h"
#include "daemon/policy/policy.h"

namespace penstock {

class TokenCache;

// Belongs to the `identity` thread.
class JwtVerifier : public Source {
public:
    // Throws if the JWKS is a file that cannot be used.
    JwtVerifier(const IdentityPolicy &policy, const LimitClock &clock, const TokenCache &cache, Worker &worker);

    std::optional<Answer> screen(const ParsedToken &token) const override;
    void ask(const ParsedToken &token, Reply reply) override;
    void reload() override { refresh(); }
    void maintain() override;
    SourceHealth health() const override;

private:
    Answer check_claims(const Jwt &jwt) const;
    std::optional<Answer> verified(const Jwt &jwt) const;
    Answer unverified() const;

    void refresh();
    FetchResult read_jwks_file() const;
    void finish_refresh(const FetchResult &result);
    void replace_keys(Jwks keys);

    JwtSource settings_;
    __u64 refresh_interval_us_;
    const LimitClock &clock_;
    const TokenCache &cache_;

    Jwks keys_;
    std::string document_; // that keys_ came from
    std::string failure_;  // of the last refresh
    bool refreshing_ = false;
    __u64 next_refresh_us_ = 0;
    Allowance early_refreshes_;
    std::vector<std::function<void()>> after_refresh_;
    std::optional<Fetcher> fetcher_; // for a URL
};

} // namespace penstock
