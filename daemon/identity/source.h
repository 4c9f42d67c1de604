// A source of identities whose answers cost enough to need a budget. All of it runs on the `identity` thread.
#pragma once

#include <functional>
#include <optional>

#include "daemon/identity/answer.h"
#include "daemon/identity/budget.h"
#include "daemon/identity/identities.h"
#include "daemon/identity/jwt.h"

namespace penstock {

// In the order in which they are asked. The numbers are kept in shared::provenance.
enum class SourceKind : __u8 { registered, jwt, introspection };

constexpr const char *source_name(SourceKind kind) {
    return std::array{"registered", "jwt", "introspection"}.at(static_cast<size_t>(kind));
}

struct Question {
    explicit Question(std::string text) : token(std::move(text)) {}
    Question(const Question &) = delete;

    const std::string token;
    const Sha256 digest = sha256(token);
    const std::optional<Jwt> jwt = parse_jwt(token);
    const __u64 fingerprint = leading_word(jwt ? sha256(jwt->signed_part) : digest);
};

class Source {
public:
    using Reply = std::function<void(const Answer &)>;

    Source(SourceKind kind, const Budget::Terms &terms) : kind(kind), budget(terms) {}
    virtual ~Source() = default;

    // A rejection, if one can be had for next to nothing.
    virtual std::optional<Answer> screen(const Question &) const { return std::nullopt; }
    // Replies once, now or later, unless the source is destroyed first. `question` lasts as long as `reply` does.
    virtual void ask(const Question &question, Reply reply) = 0;

    virtual void reload() = 0; // the policy was read again, and has the same settings for it
    virtual void maintain() {} // due each second
    virtual SourceHealth health() const = 0;

    const SourceKind kind;
    Budget budget;
};

} // namespace penstock
