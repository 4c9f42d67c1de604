// The daemon's hold on the programs and maps of one instance.
#include "daemon/datapath/kernel.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <sys/random.h>

#include <bpf/bpf.h>

#include <array>
#include <atomic>
#include <cstring>
#include <ctime>

#include "daemon/datapath/libbpf_options.h"
#include "daemon/datapath/programs.h"
#include "daemon/datapath/publisher.h"

namespace penstock {
namespace {

constexpr uint64_t heartbeat_lead_us = 3 * SECOND_US;
// Two clocks cannot be read at one instant, so their difference jitters by less than this.
constexpr int64_t wall_jitter_us = 1000;

uint64_t read_clock_us(clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return time.tv_sec * SECOND_US + time.tv_nsec / 1000;
}

template <typename Secret>
void draw(Secret &secret) {
    const std::span bytes(reinterpret_cast<char *>(&secret), sizeof(secret));
    for (size_t at = 0; at < bytes.size();) {
        at += checked(::getrandom(&bytes[at], bytes.size() - at, 0), "cannot draw a secret");
    }
}

void initialise(shared::settings &settings) {
    settings.layout_version = shared::LAYOUT_VERSION;
    draw(settings.token_secret);
    draw(settings.checksum_secret);
    while (!settings.cb_magic) draw(settings.cb_magic);
}

void mark_daemon_gone(shared::settings &settings) {
    std::atomic_ref(settings.alive_until_us) = 0;
    std::atomic_ref(settings.relay_ifindex) = 0;
}

} // namespace

uint64_t boot_clock_us() { return read_clock_us(CLOCK_BOOTTIME); }

Maps::Maps(const Programs &programs)
    : special_params(programs.map_descriptor("special_params"), 1 << 19),
      params(programs.map_descriptor("params"), 1 << 16),
      buckets(programs.map_descriptor("buckets"), programs.map_descriptor("overflow")),
      long_names(programs.map_descriptor("long_names")),
      low_batteries(programs.map_descriptor("low_batteries"), 1 << 18),
      tokens(programs.map_descriptor("tokens"), 1 << 20), unknown_tokens(programs.map_descriptor("unknown_tokens")),
      flows(programs.map_descriptor("flows")), blocks(programs.map_descriptor("blocks")),
      counters(programs.map_descriptor("counters")), limit_counters(programs.map_descriptor("limit_counters")),
      listeners(programs.map_descriptor("listeners")) {}

Kernel::Kernel(const KernelOptions &options)
    : name_(options.name), programs_(std::make_unique<Programs>(options)), maps_(*programs_),
      settings_(programs_->share<shared::settings>("settings")),
      limit_stats_(programs_->share<shared::limit_stats>("limit_stats")),
      mailbox_(programs_->share<shared::command>("local_mailbox")), control_program_(program_descriptor("control")),
      publisher_(std::make_unique<Publisher>(*this)) {
    if (is_fresh()) initialise(*settings_);
    publisher_->read_active(); // the last reason to refuse the pinned state, before anything in it changes
    mark_daemon_gone(*settings_);
    std::atomic_ref(settings_->daemon_id)++;
    set_clocks();
}

Kernel::~Kernel() { mark_daemon_gone(*settings_); }

bool Kernel::is_fresh() const { return programs_->is_fresh(); }

std::span<shared::limit_stats, shared::LIMITS_MAX> Kernel::limit_stats() const {
    return std::span<shared::limit_stats, shared::LIMITS_MAX>(limit_stats_, shared::LIMITS_MAX);
}

int Kernel::map_descriptor(const std::string &map) const { return programs_->map_descriptor(map); }

int Kernel::program_descriptor(const std::string &program) const { return programs_->program_descriptor(program); }

uint32_t Kernel::bucket_capacity() const { return maps_.buckets.capacity(); }

shared::instant Kernel::now() const {
    const uint64_t supplied_us = std::atomic_ref(settings_->supplied_now_us);
    return {supplied_us ? supplied_us : boot_clock_us(), std::atomic_ref(settings_->wall_offset_us)};
}

void Kernel::publish(Policy policy, CompiledPolicy compiled) {
    const std::lock_guard one_at_a_time(publish_mutex_);
    const auto current = generation();
    const auto inherited = current ? nullptr : publisher_->read_active();
    const uint32_t place =
        publisher_->stage(compiled, policy.max_buckets, current ? current->block.get() : inherited.get());
    const auto next = std::make_shared<const Generation>(
        Generation{std::move(policy), std::move(compiled.block), std::move(compiled.special_params)});

    const std::scoped_lock between_commands(mailbox_mutex_, generation_mutex_);
    generation_ = next;
    std::atomic_ref(settings_->active_policy) = place;
    std::atomic_ref(settings_->observing) = next->policy.mode == Mode::observe;
    std::atomic_ref(settings_->resets_when_daemon_down) = next->policy.resets_when_daemon_down;
}

CompiledPolicy Kernel::read_active_policy() const {
    CompiledPolicy active{.block = publisher_->read_active()};
    if (!active.block) return active;
    maps_.special_params.for_each([&](const shared::special_key &key, const shared::params &params) {
        if (key.generation == active.block->generation) active.special_params.push_back({key, params});
    });
    return active;
}

void Kernel::reinstate(CompiledPolicy earlier) {
    const std::lock_guard one_at_a_time(publish_mutex_);
    std::atomic_ref(settings_->active_policy) =
        publisher_->stage(earlier, bucket_capacity(), generation()->block.get());
}

std::shared_ptr<const Generation> Kernel::generation() const {
    const std::lock_guard lock(generation_mutex_);
    return generation_;
}

void Kernel::start_serving() { std::atomic_ref(settings_->serving) = true; }

void Kernel::stop_serving() { std::atomic_ref(settings_->serving) = false; }

bool Kernel::run(shared::operation operation, const shared::flow_key &flow, uint32_t flow_id, uint32_t status) {
    const auto fill = [&](shared::command &command) {
        command.flow = flow;
        command.flow_id = flow_id;
        command.status = status;
    };
    return run(operation, fill, [](const shared::command &) {});
}

shared::counters Kernel::counters(shared::decider decider) const { return maps_.counters.sum(decider); }

shared::counters Kernel::counters() const {
    shared::counters sum = counters(shared::DECIDER_KERNEL);
    add_counters(sum, counters(shared::DECIDER_DAEMON));
    return sum;
}

shared::limit_counters Kernel::limit_counters(uint16_t slot) const {
    shared::limit_counters sum{};
    for (uint32_t decider = 0; decider < shared::DECIDERS; decider++) {
        add_counters(sum, maps_.limit_counters.sum(slot * shared::DECIDERS + decider));
    }
    return sum;
}

shared::command &Kernel::begin_command(shared::operation operation) {
    std::memset(mailbox_, 0, offsetof(shared::command, flow));
    mailbox_->operation = operation;
    return *mailbox_;
}

bool Kernel::run_command() {
    std::array<char, shared::CONTROL_FRAME_SIZE> frame{};
    const uint16_t type = htons(shared::is_ipv4(&mailbox_->flow.client) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
    std::memcpy(&frame[offsetof(ether_header, ether_type)], &type, sizeof(type));

    auto options = libbpf_options<bpf_test_run_opts>();
    options.data_in = frame.data();
    options.data_size_in = frame.size();
    if (bpf_prog_test_run_opts(control_program_, &options) < 0) checked(-1, "cannot run the control program");
    return options.retval == 1;
}

void Kernel::set_clocks() const {
    const uint64_t boot_us = boot_clock_us();
    const int64_t wall_offset_us = read_clock_us(CLOCK_REALTIME) - boot_us;
    std::atomic_ref(settings_->tick) = boot_us / SECOND_US;
    if (!std::atomic_ref(settings_->supplied_now_us) &&
        std::abs(wall_offset_us - now().wall_offset_us) > wall_jitter_us) {
        std::atomic_ref(settings_->wall_offset_us) = wall_offset_us;
    }
}

bool Kernel::is_beating() const { return std::atomic_ref(settings_->alive_until_us) > boot_clock_us(); }

void Kernel::beat() const {
    set_clocks();
    std::atomic_ref(settings_->alive_until_us) = boot_clock_us() + heartbeat_lead_us;
}

} // namespace penstock
