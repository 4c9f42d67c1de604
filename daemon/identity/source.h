// The interface of an identity source whose lookups are costly, and so are rate-limited: JWTs or introspection. All of
// it runs on the `identity` thread.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "daemon/identity/answer.h"
#include "daemon/identity/budget.h"
#include "daemon/identity/jwt.h"
#include "daemon/identity/names.h"

namespace penstock {

// In the order in which they are asked. The numbers are stored in the kernel's `tokens` map.
enum class SourceKind : __u8 { registered, jwt, introspection };

constexpr const char *source_name(SourceKind kind) {
    return std::array{"registered", "jwt", "introspection"}.at(static_cast<size_t>(kind));
}

struct SourceHealth {
    std::string name; // "registered", "jwt" or "introspection"
    bool up = true;
    std::string detail;                  // such as "2 keys"; while it is down, the cause
    std::vector<std::string> warnings{}; // faults that do not take it down
};

inline std::string outage_warning(const SourceHealth &source) {
    return "identity source " + source.name + " is down (" + source.detail +
           "); until it is back, known tokens keep their organisation and those it cannot check are limited by address";
}

// A token that is being looked up, with what every source needs to know of it.
struct ParsedToken {
    explicit ParsedToken(std::string token) : text(std::move(token)) {}
    ParsedToken(const ParsedToken &) = delete;

    const std::string text;
    const Sha256 digest = sha256(text);
    const std::optional<Jwt> jwt = parse_jwt(text);
    const __u64 fingerprint = leading_word(jwt ? sha256(jwt->signed_part) : digest);
};

class Source {
public:
    using Reply = std::function<void(const Answer &)>;

    Source(SourceKind kind, const Budget::Rates &rates) : kind(kind), budget(rates) {}
    virtual ~Source() = default;

    // Rejects the token if a cheap check can, in which case the lookup costs no budget.
    virtual std::optional<Answer> screen(const ParsedToken &) const { return std::nullopt; }
    // Replies once, now or later, unless the source is destroyed first. `token` lasts as long as `reply` does.
    virtual void ask(const ParsedToken &token, Reply reply) = 0;

    virtual void reload() = 0; // the policy was read again, and has the same settings for it
    virtual void maintain() {} // called once a second
    virtual SourceHealth health() const = 0;

    const SourceKind kind;
    Budget budget;
};

} // namespace penstock
