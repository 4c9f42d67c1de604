// Recognises other routers' parameters, wildcards and regular expressions, which would be taken for plain names.
#include "daemon/policy/foreign_syntax.h"

#include <fmt/core.h>

#include "daemon/policy/normal_forms.h"
#include "daemon/policy/sections.h"
#include "daemon/support/list_reader.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::size_t suggested_name_max = 32;

bool is_between(std::string_view text, char first, char last) {
    return text.size() > 2 && text.front() == first && text.back() == last;
}

// The name in :id, <id>, <int:id>, [id], $userId or {id:int}.
std::optional<std::string_view> parameter_name(std::string_view segment) {
    const std::string_view inside = segment.substr(1, segment.size() - 2);
    std::string_view name;
    if (segment.starts_with(':')) name = segment.substr(1);
    if (is_between(segment, '<', '>')) name = inside.substr(inside.find(':') + 1);
    if (is_between(segment, '[', ']') && inside.find_first_of("-.0123456789") == nowhere) name = inside;
    if (is_between(segment, '{', '}')) name = inside.substr(0, inside.find(':'));
    // OData and FHIR have real segments that begin with a dollar sign, such as $count.
    if (segment.starts_with('$') && (segment == "$id" || segment.ends_with("Id") || segment.ends_with("_id"))) {
        name = segment.substr(1);
    }
    return is_simple_name(name) && name.size() <= suggested_name_max ? std::optional(name) : std::nullopt;
}

// The position of a character that makes the segment look like a pattern, or `nowhere`.
std::size_t pattern_character(std::string_view segment) {
    // "items[0]" and "ids[]" are not character classes.
    const std::size_t bracket = segment.rfind('[');
    if (bracket != nowhere && bracket > 0 && segment.ends_with(']') && segment.size() - bracket <= 3) {
        segment = segment.substr(0, bracket);
    }
    if (const std::size_t at = segment.find_first_of("<>[]\\^|\"`"); at != nowhere) return at;
    if (segment.find_first_of(":(") == 0 || segment == "+" || segment == "%") return 0;
    if (segment.ends_with('$') || segment.ends_with(',')) return segment.size() - 1;
    if (std::ranges::count(segment, '(') != std::ranges::count(segment, ')')) return segment.find_first_of("()");
    for (const std::string_view pair : {".+", ".:", "-:", "_:", "@:", "(:"}) {
        if (const std::size_t at = segment.find(pair); at != nowhere) return at + 1;
    }
    for (const std::string_view format : {"%s", "%d", "%v", "%("}) {
        const std::size_t at = segment.find(format);
        if (at != nowhere && percent_decoded(segment.substr(at, 3)).size() > 1) return at;
    }
    return nowhere;
}

std::string escape_of(char c) { return fmt::format("a literal {} as %{:02X}", c, static_cast<unsigned char>(c)); }

} // namespace

std::optional<std::string> foreign_syntax_remedy(std::string_view segment) {
    if (const auto name = parameter_name(segment)) {
        return fmt::format("write a capture as {{{}}}, or {}", *name, escape_of(segment.front()));
    }
    if (segment == "..." || segment == "\u2026") return "write ** for any further segments";
    if (without_padding(segment) != segment) return "remove the invisible character at its start or end";
    if (segment.find_first_of("*{}") != nowhere) {
        return R"(make *, ** or {name} a whole segment, and ignore extensions with strip_suffixes = [".*"])";
    }
    const std::size_t at = pattern_character(segment);
    if (at == nowhere) return std::nullopt;
    return "a route is no regular expression, so list each path, or use * or {name} for a whole segment and ** for "
           "the rest; write " +
           escape_of(segment[at]);
}

} // namespace penstock
