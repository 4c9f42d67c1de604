// The ways in which a server might read a request.
#include "daemon/policy/readings.h"

#include <bit>

#include "daemon/policy/names.h"
#include "daemon/support/add_once.h"
#include "daemon/support/sha256.h"
#include "daemon/support/strings.h"
#include "penstock/verdict.h"

namespace penstock {
namespace {

// A server's habits, as bits. With none, it splits at slashes, cuts parameters, decodes, and then resolves "..".
enum Habit : unsigned {
    keeps_parents = 1,        // ".." is a segment like any other
    splits_at_escapes = 2,    // it decodes first, so %2F separates segments and %3B begins parameters
    splits_at_backslash = 4,  // as URL parsers that follow browsers do
    counts_empty = 8,         // ".." removes an empty segment, so "/a//../b" is "/a/b"
    keeps_escaped_dots = 16,  // "%2e%2e" is a name
    keeps_dots_with_tail = 32 // "..;x" is a name
};

// One past what routes look at, so that a stripped suffix cannot bring the end of a cut path into view.
constexpr std::size_t depth_kept = shared::ROUTE_DEPTH_MAX + 2;

// A path is read once for each mix of the habits that matter to it, so a long and odd one could hold up the relay.
constexpr std::size_t bytes_read_max = 128 * 1024;

// The byte that a percent escape at `at` stands for.
std::optional<std::uint8_t> escape_at(std::string_view text, std::size_t at) {
    if (text[at] != '%' || text.size() - at < 3) return std::nullopt;
    return parse_number<std::uint8_t>(text.substr(at + 1, 2), 16);
}

// Spells every byte in one way, and in lower case.
std::string respelled(std::string_view segment) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (const char c : percent_decoded(segment)) {
        const auto byte = static_cast<std::uint8_t>(c);
        if (shared::is_plain_path_byte(byte)) {
            text += lower_cased(c);
        } else {
            text += {'%', digits[byte >> 4], digits[byte & 15]};
        }
    }
    return text;
}

std::string shortened(std::string_view segment) {
    if (segment.size() <= shared::SEGMENT_MAX) return std::string(segment);
    const std::string digest = "~" + hex_text(sha256(segment));
    return std::string(segment.substr(0, shared::SEGMENT_MAX - digest.size())) + digest;
}

std::size_t suffix_length(const shared::policy &policy, std::string_view segment) {
    for (const shared::name &suffix : std::span(policy.suffixes, policy.suffix_count)) {
        if (segment.ends_with(std::string_view(suffix.text, suffix.length))) return suffix.length;
    }
    return 0;
}

// Turns the separators that only some servers honour into those that all do.
std::string with_separators(std::string_view path, unsigned habits) {
    std::string text;
    for (std::size_t at = 0; at < path.size(); at++) {
        char c = path[at];
        const auto escaped = habits & splits_at_escapes ? escape_at(path, at) : std::nullopt;
        if (escaped == '/' || escaped == ';' || escaped == '\\') {
            c = static_cast<char>(*escaped);
            at += 2;
        }
        text += c == '\\' && habits & splits_at_backslash ? '/' : c;
    }
    return text;
}

// 1 for ".", 2 for "..", and 0 for any other segment.
std::size_t dots_in(std::string_view name) {
    if (!name.starts_with('.') && !name.starts_with('%')) return 0;
    const std::string decoded = percent_decoded(name);
    return decoded == "." || decoded == ".." ? decoded.size() : 0;
}

std::string_view without_parameters(std::string_view segment) { return segment.substr(0, segment.find(';')); }

// The segments that are left once dots are resolved, still in the request's spelling.
std::vector<std::string_view> resolve(std::string_view path, unsigned habits) {
    std::vector<std::string_view> kept;
    for (const std::string_view segment : split(path, "/")) {
        const std::string_view name = without_parameters(segment);
        const bool is_name = (habits & keeps_escaped_dots && name.find('%') != std::string_view::npos) ||
                             (habits & keeps_dots_with_tail && name != segment);
        const std::size_t dots = is_name ? 0 : dots_in(name);
        if (dots == 2 && !(habits & keeps_parents)) {
            if (!kept.empty()) kept.pop_back();
        } else if (dots != 1 && (is_name || !name.empty() || habits & counts_empty)) {
            kept.push_back(name);
        }
    }
    std::erase_if(kept, [](std::string_view name) { return name.empty() || dots_in(name) == 1; });
    return kept;
}

std::string read_path(const shared::policy &policy, std::string_view path, unsigned habits) {
    const std::string separated = with_separators(path, habits);
    std::vector<std::string_view> segments = resolve(separated, habits);
    if (segments.empty()) return "/";
    segments.resize(std::min(segments.size(), depth_kept));

    std::string normal;
    for (const std::string_view segment : std::span(segments).first(segments.size() - 1)) {
        normal += "/" + normal_segment(segment);
    }
    // The suffix stays, since match_route strips one.
    const std::string last = respelled(segments.back());
    const std::size_t stem = last.size() - suffix_length(policy, last);
    return normal + "/" + shortened(std::string_view(last).substr(0, stem)) + last.substr(stem);
}

// The habits that could make a difference to this path. Most paths have none, and are read once.
unsigned habits_that_matter(std::string_view path) {
    const std::string decoded = percent_decoded(path);
    const auto holds = [](std::string_view text, std::string_view part) { return text.find(part) != text.npos; };
    const std::string lower = lower_cased(path);
    unsigned habits = holds(decoded, "\\") ? splits_at_backslash : 0U;
    if (holds(lower, "%2f") || holds(lower, "%3b") || holds(lower, "%5c")) habits |= splits_at_escapes;
    if (!holds(decoded, "..")) return habits;
    if (holds(lower, "%2e")) habits |= keeps_escaped_dots;
    if (holds(decoded, ";")) habits |= keeps_dots_with_tail;
    return habits | keeps_parents | counts_empty;
}

std::vector<std::string> paths_of(const shared::policy &policy, std::string_view path) {
    const unsigned possible = habits_that_matter(path);
    std::vector<std::string> paths;
    if (path.size() << std::popcount(possible) > bytes_read_max) return paths;
    for (unsigned habits = 0; habits <= possible && paths.size() <= shared::READINGS_MAX; habits++) {
        if (!(habits & ~possible)) add_once(paths, read_path(policy, path, habits));
    }
    return paths;
}

std::vector<shared::method> methods_of(shared::method method, std::string_view query,
                                       std::span<const std::string_view> overrides) {
    std::vector<shared::method> methods = {method};
    const auto add = [&](std::string_view names) {
        for (const std::string_view name : split(names, ",")) {
            if (const auto named = method_named(trimmed(name))) add_once(methods, *named);
        }
    };
    for (const std::string_view value : overrides) add(value);
    for (const std::string_view parameter : split(query, "&;")) {
        const std::size_t equals = parameter.find('=');
        if (equals != std::string_view::npos &&
            equal_ignoring_case(percent_decoded(parameter.substr(0, equals)), "_method")) {
            add(percent_decoded(parameter.substr(equals + 1)));
        }
    }
    return methods;
}

} // namespace

std::vector<Reading> readings_of(const shared::policy &policy, shared::method method, std::string_view target,
                                 std::span<const std::string_view> overrides) {
    target = path_and_query(target);
    const std::size_t mark = std::min(target.find('?'), target.size());
    const std::string_view query = target.substr(std::min(mark + 1, target.size()));
    const std::vector<std::string> paths = paths_of(policy, target.substr(0, mark));

    std::vector<Reading> readings;
    for (const shared::method each : methods_of(method, query, overrides)) {
        for (const std::string &path : paths) readings.push_back({each, path});
    }
    if (readings.size() > shared::READINGS_MAX) readings.clear();
    return readings;
}

void fill_reading(shared::reading &out, const Reading &reading, bool wants_stream) {
    out.method = reading.method;
    out.wants_stream = wants_stream;
    out.path.length = reading.path.copy(out.path.bytes, shared::TEXT_MAX);
}

std::string_view path_and_query(std::string_view target) {
    target = target.substr(0, target.find('#'));
    const std::size_t scheme_end = target.find_first_of(":/?");
    if (scheme_end == std::string_view::npos || target.substr(scheme_end, 3) != "://") return target;
    return target.substr(std::min(target.find_first_of("/\\?", scheme_end + 3), target.size()));
}

std::string normal_segment(std::string_view segment) { return shortened(respelled(segment)); }

std::string percent_decoded(std::string_view text) {
    std::string decoded;
    for (std::size_t at = 0; at < text.size(); at++) {
        const auto escaped = escape_at(text, at);
        decoded += escaped ? static_cast<char>(*escaped) : text[at];
        if (escaped) at += 2;
    }
    return decoded;
}

} // namespace penstock
