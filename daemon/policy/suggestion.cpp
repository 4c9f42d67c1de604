// The remedy for a name that is not known.
#include "daemon/policy/suggestion.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr std::size_t suggestions_max = 24;
constexpr std::size_t compared_max = 128;

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); i++) {
            const std::size_t replaced = diagonal + (lower_cased(letter) != lower_cased(b[i - 1]));
            diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

} // namespace

std::string suggestion(std::string_view given, const std::vector<std::string_view> &known) {
    if (known.empty()) return "define it first";
    given = given.substr(0, compared_max);
    const auto distance = [&](std::string_view name) { return edit_distance(given, name); };
    const std::string_view nearest = *std::ranges::min_element(known, {}, distance);
    if (distance(nearest) <= std::min<std::size_t>(nearest.size() / 2, 3)) {
        return "did you mean " + in_quotes(nearest) + "?";
    }
    const auto shown = std::views::take(known, suggestions_max);
    return fmt::format("use one of: {}{}", fmt::join(shown, ", "), shown.size() < known.size() ? ", ..." : "");
}

} // namespace penstock
