// The parts of a URL in the policy.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

struct PolicyUrl {
    std::string scheme, user, password;
    std::string host; // in lower case, IPv6 in brackets
    std::optional<std::uint16_t> port;
    std::string path; // empty for "/"
    bool has_query_or_fragment = false;

    bool is_http() const { return scheme == "http" || scheme == "https"; }
    bool is_origin() const { return user.empty() && password.empty() && path.empty() && !has_query_or_fragment; }
    std::uint16_t usual_port() const { return scheme == "https" ? 443 : 80; }
    std::string origin() const { return scheme + "://" + host + (port ? ":" + std::to_string(*port) : ""); }
    Endpoint endpoint(std::uint16_t default_port) const;
};

std::optional<PolicyUrl> parse_policy_url(const std::string &text);

} // namespace penstock
