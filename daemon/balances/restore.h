// Puts the saved balances into new maps, after a reboot or a detach.
#pragma once

namespace penstock {

class Database;
class Kernel;

// Call it once the policy is published, and before the programs are attached. Buckets are refilled for the wall time
// gone by since they were saved.
void restore_balances(Kernel &kernel, Database &database);

} // namespace penstock
