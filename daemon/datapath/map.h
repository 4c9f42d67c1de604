// Typed access to BPF maps. These are views: they own nothing, are cheap to copy, and any thread may use them.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace penstock {

class GrowingTable;

bpf_map_info describe_map(int descriptor);

// Failures are std::system_error; a full table's has the code std::errc::argument_list_too_long.
class UntypedMap {
public:
    UntypedMap() = default;
    // Throws unless the map's keys and values have these sizes. A `value_size` of 0 stands for any.
    UntypedMap(int descriptor, size_t key_size, size_t value_size);
    // For a GROWING_TABLE of bpf/base/maps.h. The copies of this view share ownership of the table.
    UntypedMap(int holder, size_t key_size, size_t value_size, uint32_t entries_max);

    int descriptor() const { return descriptor_; }
    uint32_t capacity() const { return capacity_; }
    void copy_to(const UntypedMap &other) const;

protected:
    using Visitor = std::function<void(const void *key, const void *value)>;

    bool find(const void *key, void *value, uint64_t flags) const;
    bool update(const void *key, const void *value, uint64_t flags) const;
    bool erase(const void *key) const;
    void update_all(const void *keys, const void *values, size_t count, uint64_t flags) const;
    void erase_all(const void *keys, size_t count) const;
    void for_each(const Visitor &visit, uint64_t flags) const;
    bool next_key(const void *key, void *next) const; // a null `key` gives the first key
    size_t value_size() const { return value_size_; }
    size_t values_per_key() const { return values_per_key_; }

private:
    [[noreturn]] void fail(const std::string &attempt) const;
    std::unique_lock<std::mutex> lock_against_growth() const;
    bool key_existed(int result, const char *attempt) const;
    bool grew_after_failure() const;

    std::shared_ptr<GrowingTable> growing_;
    std::string name_;
    int descriptor_ = -1;
    uint32_t capacity_ = 0;
    size_t key_size_ = 0, value_size_ = 0, values_per_key_ = 1;
};

// If Value has a member named `lock`, values are read and written under that BPF spin lock.
template <typename Key, typename Value>
class Map : public UntypedMap {
public:
    Map() = default;
    explicit Map(int descriptor) : UntypedMap(descriptor, sizeof(Key), sizeof(Value)) {}
    Map(int holder, uint32_t entries_max) : UntypedMap(holder, sizeof(Key), sizeof(Value), entries_max) {}

    std::optional<Value> find(const Key &key) const {
        Value value{};
        if (!UntypedMap::find(&key, &value, lock_flag)) return std::nullopt;
        return value;
    }

    void set(const Key &key, const Value &value) const { update(&key, &value, BPF_ANY | lock_flag); }
    // False if the key was there already.
    bool insert(const Key &key, const Value &value) const { return update(&key, &value, BPF_NOEXIST); }
    // These two are false if the key was not there.
    bool replace(const Key &key, const Value &value) const { return update(&key, &value, BPF_EXIST | lock_flag); }
    bool erase(const Key &key) const { return UntypedMap::erase(&key); }

    void set_all(std::span<const Key> keys, std::span<const Value> values) const {
        update_all(keys.data(), values.data(), keys.size(), lock_flag);
    }
    // Skips keys that are not there.
    void erase_all(std::span<const Key> keys) const { UntypedMap::erase_all(keys.data(), keys.size()); }

    // Reads in batches, in bounded memory. `visit(key, value)` may change the map.
    template <typename Visit>
    void for_each(Visit &&visit) const {
        UntypedMap::for_each(
            [&](const void *key, const void *value) {
                visit(*static_cast<const Key *>(key), *static_cast<const Value *>(value));
            },
            lock_flag);
    }

    // Erases the entries for which `is_unwanted(key, value)` is true. An entry may change between the test and the
    // erasure.
    template <typename Predicate>
    void erase_if(Predicate &&is_unwanted) const {
        for_each([&](const Key &key, const Value &value) {
            if (is_unwanted(key, value)) erase(key);
        });
    }

private:
    static constexpr uint64_t lock_flag = requires { &Value::lock; } ? BPF_F_LOCK : 0;
};

// A map of which the daemon uses only the keys.
template <typename Key>
class KeySet : public UntypedMap {
public:
    explicit KeySet(int descriptor) : UntypedMap(descriptor, sizeof(Key), 0) {}

    bool contains(const Key &key) const { return find(&key, std::vector<char>(value_size()).data(), 0); }
    bool erase(const Key &key) const { return UntypedMap::erase(&key); }

    // If the map changes meanwhile, some keys may be repeated or left out.
    std::vector<Key> keys() const {
        std::vector<Key> all;
        for (Key key{}; all.size() < capacity() && next_key(all.empty() ? nullptr : &all.back(), &key);) {
            all.push_back(key);
        }
        return all;
    }
};

// Adds `more` to `sum`. Every member of `Counters` is a __u64.
template <typename Counters>
void add_counters(Counters &sum, const Counters &more) {
    for (size_t i = 0; i < sizeof(Counters) / sizeof(__u64); i++) {
        reinterpret_cast<__u64 *>(&sum)[i] += reinterpret_cast<const __u64 *>(&more)[i];
    }
}

// A map with one set of counters for each CPU, read as their sums.
template <typename Key, typename Counters>
class CounterMap : public UntypedMap {
public:
    CounterMap() = default;
    explicit CounterMap(int descriptor) : UntypedMap(descriptor, sizeof(Key), sizeof(Counters)) {}

    // Zeros for a key that is not there.
    Counters sum(const Key &key) const {
        std::vector<Counters> by_cpu(values_per_key());
        find(&key, by_cpu.data(), 0);
        return sum_of(by_cpu.data());
    }

    void zero(const Key &key) const { update(&key, std::vector<Counters>(values_per_key()).data(), BPF_ANY); }
    bool erase(const Key &key) const { return UntypedMap::erase(&key); }

    template <typename Visit>
    void for_each(Visit &&visit) const {
        UntypedMap::for_each(
            [&](const void *key, const void *by_cpu) {
                visit(*static_cast<const Key *>(key), sum_of(static_cast<const Counters *>(by_cpu)));
            },
            0);
    }

private:
    Counters sum_of(const Counters *by_cpu) const {
        Counters total{};
        for (size_t cpu = 0; cpu < values_per_key(); cpu++) add_counters(total, by_cpu[cpu]);
        return total;
    }
};

} // namespace penstock
