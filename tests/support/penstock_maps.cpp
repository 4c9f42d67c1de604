// What the Penstock runner reads and writes in the pinned maps: counters, sizes and the clock.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <filesystem>
#include <numeric>

#include "daemon/datapath/map.h"
#include "penstock/state.h"
#include "tests/support/penstock.h"

namespace penstock::lab {

namespace {

using CounterWords = std::array<__u64, sizeof(shared::counters) / sizeof(__u64)>;

Descriptor open_map(const std::string &path) {
    return Descriptor(checked(bpf_obj_get(path.c_str()), "cannot open " + path));
}

shared::counters summed(const std::string &path, std::initializer_list<__u32> deciders) {
    const Descriptor map = open_map(path);
    std::vector<CounterWords> by_cpu(libbpf_num_possible_cpus());
    CounterWords sum{};
    for (const __u32 decider : deciders) {
        checked(bpf_map_lookup_elem(map.get(), &decider, by_cpu.data()), "cannot read " + path);
        for (const CounterWords &words : by_cpu)
            for (std::size_t index = 0; index < sum.size(); index++) sum[index] += words[index];
    }
    return std::bit_cast<shared::counters>(sum);
}

template <std::size_t SIZE>
std::uint64_t total_of(const __u64 (&counts)[SIZE]) {
    return std::accumulate(counts, counts + SIZE, std::uint64_t{0});
}

Duration boot_clock() {
    timespec now{};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec / 1000);
}

} // namespace

std::string Penstock::pin_path(const std::string &map) const { return "/sys/fs/bpf/penstock/" + name_ + "/" + map; }

shared::counters Penstock::counters() const {
    return summed(pin_path("counters"), {shared::DECIDER_KERNEL, shared::DECIDER_DAEMON});
}

Totals Penstock::totals() const {
    const shared::counters all = counters();
    return {.allowed = all.results[shared::RESULT_ALLOWED],
            .refused = all.results[shared::RESULT_REFUSED],
            .flagged = all.results[shared::RESULT_FLAGGED],
            .dropped = all.results[shared::RESULT_DROPPED],
            .unmetered = total_of(all.unmetered),
            .by_kernel = total_of(summed(pin_path("counters"), {shared::DECIDER_KERNEL}).results),
            .by_daemon = total_of(summed(pin_path("counters"), {shared::DECIDER_DAEMON}).results),
            .parked = all.parked,
            .splits = all.splits,
            .rejoins = all.rejoins};
}

std::size_t Penstock::entries(const std::string &map) const {
    Descriptor opened = open_map(pin_path(map));
    if (describe_map(opened.get()).type == BPF_MAP_TYPE_ARRAY_OF_MAPS) { // a table that grows
        const __u32 id = Map<__u32, __u32>(opened.get()).find(0).value();
        opened = Descriptor(checked(bpf_map_get_fd_by_id(id), "cannot open " + map));
    }
    std::array<char, 512> key{};
    std::size_t count = 0;
    while (bpf_map_get_next_key(opened.get(), count ? key.data() : nullptr, key.data()) == 0) count++;
    return count;
}

shared::settings &Penstock::settings() {
    if (!settings_) {
        const Descriptor map = open_map(pin_path("settings"));
        void *memory = mmap(nullptr, sizeof *settings_, PROT_READ | PROT_WRITE, MAP_SHARED, map.get(), 0);
        if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the settings");
        settings_ = static_cast<shared::settings *>(memory);
    }
    return *settings_;
}

void Penstock::unmap_settings() {
    if (settings_) munmap(std::exchange(settings_, nullptr), sizeof *settings_);
}

void Penstock::freeze_clock() {
    frozen_ = true;
    if (!std::filesystem::exists(pin_path("settings"))) return;
    if (settings().supplied_now_us == 0) settings().supplied_now_us = boot_clock().count();
}

void Penstock::advance(Duration time) {
    freeze_clock();
    settings().supplied_now_us += time.count();
}

void Penstock::set_wall_clock(std::chrono::sys_seconds time) {
    freeze_clock();
    settings().wall_offset_us = Duration(time.time_since_epoch()).count() - settings().supplied_now_us;
}

} // namespace penstock::lab
