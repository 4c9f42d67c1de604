// Short ways to write a policy in a test.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

// Takes up line 1 and line 2.
inline const std::string listeners = "interface = \"eth0\"\nports = [8080]\n";

inline Policy policy_of(const std::string &text) { return parse_policy(listeners + text); }

// Empty if the policy is valid.
inline std::string error_in(const std::string &whole_text) {
    try {
        parse_policy(whole_text);
        return "";
    } catch (const PolicyError &error) {
        return error.what();
    }
}

// A route with no limits, which takes up three lines.
inline std::string free_route(const std::string &pattern) {
    return "[[routes]]\nmatch = [\"" + pattern + "\"]\nlimits = []\n";
}

} // namespace penstock
