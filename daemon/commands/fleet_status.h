// The fleet's part of `penstock status`.
#pragma once

namespace penstock {

class Fleet;
struct Handlers;

void add_fleet_status(Handlers &handlers, const Fleet &fleet);

} // namespace penstock
