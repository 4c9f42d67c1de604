// The numbers and keys by which the kernel knows plans, buckets and methods.
#include "daemon/policy/names.h"

#include <fmt/core.h>
#include <llhttp.h>

#include <algorithm>
#include <cstring>

#include "daemon/support/sha256.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

struct Method {
    int number;
    std::string_view name;
};

#define METHOD_ENTRY(number, symbol, name) {number, #name},
constexpr Method methods[] = {HTTP_METHOD_MAP(METHOD_ENTRY){shared::METHOD_PREFLIGHT, "OPTIONS"}};
#undef METHOD_ENTRY

} // namespace

std::uint32_t stable_id(std::string_view text) { return std::max<std::uint32_t>(leading_word(sha256(text)) >> 32, 1); }

std::uint32_t plan_id(std::string_view plan) { return plan.empty() ? 0 : stable_id(plan); }

shared::bucket_key make_key(std::uint32_t limit_id, shared::key_kind kind, std::string_view text) {
    shared::text buffer{};
    buffer.length = text.copy(buffer.bytes, shared::TEXT_MAX - shared::SLACK);
    shared::bucket_key key{.limit = limit_id, .kind = kind};
    shared::name_key(&key, &buffer);
    return key;
}

std::string_view key_name(const shared::bucket_key &key) { return {key.name, strnlen(key.name, sizeof(key.name))}; }

std::string fingerprint_text(std::uint64_t fingerprint) { return fmt::format("{:016x}", fingerprint); }

std::optional<shared::method> method_named(std::string_view name) {
    for (const Method &method : methods) {
        if (equal_ignoring_case(method.name, name)) return static_cast<shared::method>(method.number);
    }
    return std::nullopt;
}

std::string_view method_name(shared::method method) {
    const Method *found = std::ranges::find(methods, method, &Method::number);
    return found == std::end(methods) ? "OTHER" : found->name;
}

} // namespace penstock
