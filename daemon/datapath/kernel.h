// The daemon's hold on the programs and maps of one instance. Any thread may use it.
#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "daemon/datapath/bucket_maps.h"
#include "daemon/datapath/generation.h"
#include "daemon/datapath/map.h"
#include "penstock/command.h"

namespace penstock {

class Programs;
class Publisher;

struct KernelOptions {
    std::string name; // of the instance; with none, nothing is pinned or locked
    // These size the tables when they are made. Pinned tables keep their size.
    uint32_t max_buckets = 4096, max_connections = 4096;
};

// The tables of bpf/base/maps.h whose types C++ knows. Kernel::map_descriptor() gives any other.
struct Maps {
    explicit Maps(const Programs &programs);

    Map<shared::special_key, shared::params> special_params;
    Map<__u32, shared::params> params;
    BucketMaps buckets;
    Map<shared::bucket_key, shared::long_name> long_names;
    Map<shared::bucket_key, shared::low_battery> low_batteries;
    Map<shared::digest, shared::known_token> tokens;
    Map<shared::digest, shared::unknown_token> unknown_tokens;
    Map<shared::flow_key, shared::flow> flows;
    Map<shared::address, shared::block> blocks;
    CounterMap<__u32, shared::counters> counters;
    CounterMap<__u32, shared::limit_counters> limit_counters;
    CounterMap<shared::listener, shared::listener_counters> listeners;
};

class Kernel {
public:
    // Takes the instance's lock and loads the programs, on the pinned maps if there are any. Attaches and pins nothing.
    explicit Kernel(const KernelOptions &options = {});
    // Leaves whatever is pinned or attached in place, and tells the programs that the daemon is gone.
    ~Kernel();

    const std::string &name() const { return name_; }
    // Whether the maps are new, so that saved balances and tokens have to be put in.
    bool is_fresh() const;

    shared::settings &settings() const { return *settings_; }
    std::span<shared::limit_stats, shared::LIMITS_MAX> limit_stats() const;
    const Maps &maps() const { return maps_; }
    int map_descriptor(const std::string &map) const;
    int program_descriptor(const std::string &program) const;
    Programs &programs() const { return *programs_; }
    // The max_buckets that the table was made for. A policy that asks for more gets this many.
    uint32_t bucket_capacity() const;

    // The time for limits, which a test may have supplied.
    shared::instant now() const;

    // Makes a policy the active one in one step, its mode and when_daemon_down included. A failure changes nothing.
    void publish(Policy policy, CompiledPolicy compiled);
    // Null until the first publish(). It does not change while a `fill` or `read` of run() is running.
    std::shared_ptr<const Generation> generation() const;

    // For StartRollback. The block is null if no policy is active. Nothing may be published after reinstate().
    CompiledPolicy read_active_policy() const;
    void reinstate(CompiledPolicy earlier);

    // Tells the programs the time, and that for the next three seconds they may send packets to the relay.
    void beat() const;
    bool is_beating() const;
    // Has the programs charge. Call after publish(), once the relay is ready.
    void start_serving();
    // The programs charge, add and hold nothing more. The heartbeat goes on, so that the relay can drain.
    void stop_serving();

    // Runs the `control` program between `fill(shared::command &)` and `read(const shared::command &)`, and tells
    // whether the operation was done. `fill` finds the fields before `flow` zeroed and the rest as last used.
    template <std::invocable<shared::command &> Fill, typename Read>
    bool run(shared::operation operation, Fill &&fill, Read &&read) {
        const std::lock_guard lock(mailbox_mutex_);
        shared::command &command = begin_command(operation);
        fill(command);
        const bool done = run_command();
        read(static_cast<const shared::command &>(command));
        return done;
    }

    // For the operations that need only a flow.
    bool run(shared::operation operation, const shared::flow_key &flow, uint32_t flow_id, uint32_t status = 0);

    shared::counters counters(shared::decider decider) const;
    shared::counters counters() const; // of both deciders
    shared::limit_counters limit_counters(uint16_t slot) const;

private:
    shared::command &begin_command(shared::operation operation);
    bool run_command();
    void set_clocks() const;

    std::string name_;
    std::unique_ptr<Programs> programs_;
    Maps maps_;
    shared::settings *settings_;
    shared::limit_stats *limit_stats_;
    shared::command *mailbox_;
    int control_program_;
    std::unique_ptr<Publisher> publisher_;

    std::mutex publish_mutex_, mailbox_mutex_;
    mutable std::mutex generation_mutex_;
    std::shared_ptr<const Generation> generation_;
};

// The clock of the heartbeat, which no test supplies.
uint64_t boot_clock_us();

} // namespace penstock
