// The daemon's side of `penstock token`, and the identity section of `penstock status`.
#pragma once

#include <functional>
#include <string>

#include "daemon/datapath/active_policy.h"

namespace penstock {

class Identities;
struct Handlers;

// Gives the plan that `penstock plan set` assigned to an organisation, or an empty name.
using AssignedPlan = std::function<std::string(const std::string &org)>;

void add_token_commands(Handlers &handlers, Identities &identities, const ActivePolicy &active_policy,
                        AssignedPlan assigned_plan);

} // namespace penstock
