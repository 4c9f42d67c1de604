// The numbers and keys by which the kernel knows plans, buckets and methods.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "penstock/policy.h"

namespace penstock {

// A hash of `text` that is the same on every host, and never 0.
std::uint32_t stable_id(std::string_view text);

// 0 for the empty name, which means no plan.
std::uint32_t plan_id(std::string_view plan);

// `text` is spelled as penstock/key.h says.
shared::bucket_key make_key(std::uint32_t limit_id, shared::key_kind kind, std::string_view text);

// The name in a key, which is its text unless shared::is_shortened.
std::string_view key_name(const shared::bucket_key &key);

// A token's fingerprint as a bucket key holds it.
std::string fingerprint_text(std::uint64_t fingerprint);

constexpr std::uint64_t method_bit(shared::method method) { return 1ULL << method; }
constexpr std::uint64_t get_or_head = method_bit(shared::METHOD_GET) | method_bit(shared::METHOD_HEAD);

// Ignores case.
std::optional<shared::method> method_named(std::string_view name);
std::string_view method_name(shared::method method);

} // namespace penstock
