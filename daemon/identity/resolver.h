// Takes a token to one source after another, once however many requests wait for it.
#pragma once

#include <map>

#include "daemon/datapath/clock.h"
#include "daemon/identity/source.h"
#include "daemon/identity/token_cache.h"

namespace penstock {

class Worker;
struct IdentityPolicy;

// All of it runs on the worker's thread, so a source's word and the entry made from it cannot be separated by a change.
class Resolver {
public:
    using Waiter = std::function<void(const shared::identity &, const TokenReport &)>;

    Resolver(const LimitClock &clock, const TokenCache &cache, const RegisteredTokens &registered, Worker &worker);
    ~Resolver();

    void configure(const IdentityPolicy &policy);

    // With no `client` to answer for it, no budget applies.
    void look_up(const TokenCache::Key &key, std::string token, const std::optional<shared::address> &client,
                 Waiter waiter);

    std::vector<SourceHealth> health() const;

private:
    struct Lookup;
    using LookupPointer = std::shared_ptr<Lookup>;

    void begin(const LookupPointer &lookup);
    bool is_settled_by_registration(const LookupPointer &lookup);
    void try_next_source(const LookupPointer &lookup);
    void ask_within_budget(Source &source, const LookupPointer &lookup);
    void note_refusal(SourceKind source, const Answer &answer, Lookup &lookup);
    void hear(SourceKind source, const Answer &answer, const LookupPointer &lookup);

    void conclude_vouched(SourceKind source, const Answer &answer, const LookupPointer &lookup);
    void conclude_unvouched(const LookupPointer &lookup);
    void answer_for_now(Lookup &lookup);

    void review_budgets_soon();
    void maintain();

    const LimitClock &clock_;
    const TokenCache &cache_;
    const RegisteredTokens &registered_;
    Worker &worker_;

    std::optional<__u32> settings_tag_;
    bool uses_registered_ = false;
    __u64 grace_us_ = 0;
    std::string database_failure_;
    std::vector<std::unique_ptr<Source>> sources_;
    std::map<std::pair<__u64, __u64>, LookupPointer> lookups_; // by key
    std::map<std::string, bool> logged_as_down_;
    bool review_is_due_ = false;
};

} // namespace penstock
