// Compiles the routes into the automaton that shared::match_route follows.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

// Fills in states, edges, candidates and literals. Throws PolicyError for routes that tie, can never apply or do not
// fit.
void build_automaton(const Policy &policy, shared::policy &block);

} // namespace penstock
