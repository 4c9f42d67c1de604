// The daemon's side of `penstock token`, and the identity section of `penstock status`.
#pragma once

#include <functional>
#include <string>

namespace penstock {

class Identities;
class Kernel;
struct Handlers;

// Gives the plan that `penstock plan set` assigned to an organisation, or an empty name.
using AssignedPlan = std::function<std::string(const std::string &org)>;

void add_token_commands(Handlers &handlers, Identities &identities, const Kernel &kernel, AssignedPlan assigned_plan);

} // namespace penstock
