// A hash map that starts small and is replaced by a larger copy when it is full.
#include "daemon/datapath/growing_table.h"

#include <fcntl.h>

#include <bpf/bpf.h>

#include <algorithm>

#include "daemon/datapath/libbpf_options.h"
#include "daemon/datapath/map.h"

namespace penstock {
namespace {

// The table grows in large steps because writers wait while it is copied. With these numbers it grows twice at most.
constexpr uint32_t first_size = 4096, growth_factor = 16;
constexpr uint32_t only_key = 0;

} // namespace

GrowingTable::GrowingTable(int holder, uint32_t key_size, uint32_t value_size, uint32_t entries_max)
    : holder_(holder), key_size_(key_size), value_size_(value_size), entries_max_(entries_max) {
    if (const auto id = Map<uint32_t, uint32_t>(holder).find(only_key)) {
        table_ = Descriptor(checked(bpf_map_get_fd_by_id(*id), "cannot open a pinned table"));
    } else {
        table_ = create(first_size);
        Map<uint32_t, int>(holder_).set(only_key, table_.get());
    }
}

bool GrowingTable::grow() {
    const uint32_t entries = describe_map(table_.get()).max_entries;
    if (entries >= entries_max_) return false;
    const Descriptor larger = create(std::min(entries * growth_factor, entries_max_));
    UntypedMap(table_.get(), key_size_, value_size_).copy_to(UntypedMap(larger.get(), key_size_, value_size_));
    Map<uint32_t, int>(holder_).set(only_key, larger.get());
    checked(::dup3(larger.get(), table_.get(), O_CLOEXEC), "cannot switch to a larger table");
    return true;
}

Descriptor GrowingTable::create(uint32_t entries) const {
    auto options = libbpf_options<bpf_map_create_opts>();
    options.map_flags = BPF_F_NO_PREALLOC;
    const bpf_map_info holder = describe_map(holder_);
    return Descriptor(checked(bpf_map_create(BPF_MAP_TYPE_HASH, holder.name, key_size_, value_size_, entries, &options),
                              std::string("cannot make the ") + holder.name + " table"));
}

} // namespace penstock
