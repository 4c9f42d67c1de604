// Reads the arguments that several commands share.
#include "tools/penstock/command.h"

#include "daemon/policy/params.h"

namespace penstock {

std::chrono::microseconds Arguments::duration(const std::string &name) const {
    try {
        return parse_duration(get(name));
    } catch (const std::invalid_argument &problem) {
        throw UsageError(name + ": " + problem.what());
    }
}

} // namespace penstock
