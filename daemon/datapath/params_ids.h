// The `params` map: equal figures have one id, so that a bucket can tell at a glance whether its own have changed.
#pragma once

#include <map>
#include <tuple>

#include "daemon/datapath/maps.h"
#include "daemon/policy/compile.h"

namespace penstock {

// For one thread at a time, like the Publisher that owns it.
class ParamsIds {
public:
    explicit ParamsIds(const Maps &maps);

    // Fills in the id of each. If ids run out, those that no bucket, `active` limit or special figures use are reused.
    void assign(const std::vector<shared::params *> &all, const shared::policy *active);

private:
    using Content = std::tuple<uint64_t, uint64_t, uint64_t, uint32_t, shared::limit_kind>;
    static Content content_of(const shared::params &params);
    void forget_unused(const shared::policy *active);
    bool try_to_assign(const std::vector<shared::params *> &all);

    const Maps &maps_;
    std::map<Content, uint16_t> ids_;
};

} // namespace penstock
