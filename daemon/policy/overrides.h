// Which figures apply to whom, once overrides, organisations and plans have had their say.
#pragma once

#include "daemon/policy/compile.h"

namespace penstock {

// Why `params` cannot take the place of the limit's own, for everyone or for some callers, with the remedy.
std::optional<std::string> override_problem(const Limit &limit, const shared::params &params, bool for_some_callers);

std::string no_such_limit(const Policy &policy, std::string_view name);

// Fills in each limit's figures and what they vary by, and the special figures.
void resolve_params(const Policy &policy, const LiveState &live, CompiledPolicy &compiled);

} // namespace penstock
