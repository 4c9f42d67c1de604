// The system calls behind the typed maps.
#include "daemon/datapath/map.h"

#include <fcntl.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <stdexcept>

#include "daemon/datapath/growing_table.h"
#include "daemon/datapath/libbpf_options.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

constexpr size_t batch_bytes = 256 << 10;
// A batch must be able to hold a whole hash chain. It is kept small because the kernel is not preempted within one.
constexpr size_t batch_entries_min = 64;

bpf_map_batch_opts batch_options(uint64_t flags) {
    auto options = libbpf_options<bpf_map_batch_opts>();
    options.elem_flags = flags;
    return options;
}

} // namespace

bpf_map_info describe_map(int descriptor) {
    bpf_map_info info{};
    uint32_t length = sizeof(info);
    checked(bpf_obj_get_info_by_fd(descriptor, &info, &length), "cannot inspect a BPF map");
    return info;
}

UntypedMap::UntypedMap(int descriptor, size_t key_size, size_t value_size) : descriptor_(descriptor) {
    const bpf_map_info info = describe_map(descriptor);
    name_ = info.name;
    capacity_ = info.max_entries;
    key_size_ = info.key_size;
    value_size_ = info.value_size;
    if (info.type == BPF_MAP_TYPE_PERCPU_ARRAY || info.type == BPF_MAP_TYPE_PERCPU_HASH) {
        values_per_key_ = checked(libbpf_num_possible_cpus(), "cannot count the CPUs");
    }
    if (key_size != key_size_ || (value_size && value_size != value_size_)) {
        throw std::logic_error("the " + name_ + " map holds other types than those asked for");
    }
}

UntypedMap::UntypedMap(int holder, size_t key_size, size_t value_size, uint32_t entries_max) {
    auto table = std::make_shared<GrowingTable>(holder, key_size, value_size, entries_max);
    *this = UntypedMap(table->descriptor(), key_size, value_size);
    growing_ = std::move(table);
    capacity_ = entries_max;
}

void UntypedMap::copy_to(const UntypedMap &other) const {
    for_each([&](const void *key, const void *value) { other.update(key, value, BPF_ANY); }, 0);
}

bool UntypedMap::find(const void *key, void *value, uint64_t flags) const {
    return key_existed(bpf_map_lookup_elem_flags(descriptor_, key, value, flags), "read");
}

bool UntypedMap::update(const void *key, const void *value, uint64_t flags) const {
    const auto lock = lock_against_growth();
    do {
        if (bpf_map_update_elem(descriptor_, key, value, flags) == 0) return true;
    } while (grew_after_failure());
    if (errno != EEXIST && errno != ENOENT) fail("write to");
    return false;
}

bool UntypedMap::erase(const void *key) const {
    const auto lock = lock_against_growth();
    return key_existed(bpf_map_delete_elem(descriptor_, key), "delete from");
}

void UntypedMap::update_all(const void *keys, const void *values, size_t count, uint64_t flags) const {
    const bpf_map_batch_opts options = batch_options(flags);
    const auto lock = lock_against_growth();
    for (uint32_t done = count; count && bpf_map_update_batch(descriptor_, keys, values, &done, &options) < 0;
         done = count) {
        if (!grew_after_failure()) fail("write to");
    }
}

void UntypedMap::erase_all(const void *keys, size_t count) const {
    const bpf_map_batch_opts options = batch_options(0);
    const auto lock = lock_against_growth();
    for (size_t at = 0; at < count;) {
        uint32_t done = count - at;
        if (bpf_map_delete_batch(descriptor_, static_cast<const char *>(keys) + at * key_size_, &done, &options) == 0) {
            return;
        }
        if (errno != ENOENT) fail("delete from");
        at += done + 1; // the kernel stops at a key that is not there
    }
}

void UntypedMap::for_each(const Visitor &visit, uint64_t flags) const {
    // On an empty table, asking for the first key is several times faster than a batch lookup.
    if (!next_key(nullptr, std::vector<char>(key_size_).data())) return;

    const size_t stride = value_size_ * values_per_key_;
    const size_t entries = std::max(batch_entries_min, batch_bytes / (key_size_ + stride));
    std::vector<char> keys(entries * key_size_);
    std::vector<char> values(entries * stride);
    const bpf_map_batch_opts options = batch_options(flags);

    // A cursor is valid in only one copy of a growing table, so keep reading that copy even if the table grows
    // meanwhile.
    const Descriptor copy(growing_ ? checked(::fcntl(descriptor_, F_DUPFD_CLOEXEC, 0), "cannot read a table") : -1);
    const int walked = copy ? copy.get() : descriptor_;
    uint64_t cursor = 0;
    void *from = nullptr;
    for (bool more = true; more; from = &cursor) {
        uint32_t count = entries;
        more = bpf_map_lookup_batch(walked, from, &cursor, keys.data(), values.data(), &count, &options) == 0;
        if (!more && errno != ENOENT) fail("read");
        for (size_t i = 0; i < count; i++) visit(&keys[i * key_size_], &values[i * stride]);
    }
}

bool UntypedMap::next_key(const void *key, void *next) const {
    return key_existed(bpf_map_get_next_key(descriptor_, key, next), "read");
}

std::unique_lock<std::mutex> UntypedMap::lock_against_growth() const {
    return growing_ ? growing_->lock() : std::unique_lock<std::mutex>();
}

bool UntypedMap::key_existed(int result, const char *attempt) const {
    if (result < 0 && errno != ENOENT) fail(attempt);
    return result == 0;
}

bool UntypedMap::grew_after_failure() const { return errno == E2BIG && growing_ && growing_->grow(); }

void UntypedMap::fail(const std::string &attempt) const {
    const int error = errno;
    throw std::system_error(error, std::generic_category(),
                            error == E2BIG ? "the " + name_ + " table is full"
                                           : "cannot " + attempt + " the " + name_ + " table");
}

} // namespace penstock
