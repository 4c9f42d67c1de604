// The ways in which a server might read a request, each in the normal spelling that routes are matched against.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "penstock/route.h"

namespace penstock {

struct NormalForm {
    shared::method method;
    std::string path; // as shared::reading wants it

    bool operator==(const NormalForm &) const = default;
};

// The distinct readings of a request, the most usual first. `target` is as in the request line, and `overrides` holds
// the values of any method override headers; a `_method` in the query is found here. Empty if there are more than
// NORMAL_FORMS_MAX, or the path is both long and very odd. That calls for a 400.
std::vector<NormalForm> normal_forms_of(const shared::policy &policy, shared::method method, std::string_view target,
                                        std::span<const std::string_view> overrides = {});

void fill_normal_form(shared::normal_form &out, const NormalForm &form, bool wants_stream);

// A target without the scheme and host of the absolute form, and without a fragment. It may be empty or begin with "?".
std::string_view path_and_query(std::string_view target);

// Whatever some server takes for a parameter of the target's query, as "name=value", not decoded.
std::vector<std::string_view> query_parameters(std::string_view target);

// Trims the blanks of Unicode and Latin-1 as well as those of ASCII.
std::string_view without_any_blanks(std::string_view text);

// One segment of a path as it stands in a reading, and so in a key. Use it on a device's name.
std::string normal_segment(std::string_view segment);

// Decodes %XX, and leaves any other percent sign as it is.
std::string percent_decoded(std::string_view text);

} // namespace penstock
