// penstockd's parts, put together.
#include "daemon/daemon.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <future>

#include <nlohmann/json.hpp>

#include "daemon/balances/restore.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/fleet_status.h"
#include "daemon/commands/token_commands.h"
#include "daemon/support/log.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

// With leaving the fleet, these two stay within the ten seconds that a stop may take.
constexpr auto drain_timeout = 7s;
constexpr auto quick_save = 500ms;

nlohmann::json relay_section(const Handover::Stats &stats) {
    nlohmann::json section{{"relayed", stats.relayed},
                           {"held", stats.held},
                           {"held_bytes", stats.held_bytes},
                           {"waiting", stats.waiting_for_budget}};
    if (!stats.failure.empty())
        section["warnings"].push_back("the relay's device cannot be repaired: " + stats.failure);
    return section;
}

void log_warnings(const Policy &policy) {
    for (const std::string &warning : policy.warnings) log_warning(warning);
}

} // namespace

Daemon::Daemon(const Policy &policy)
    : policy_(policy), kernel_({policy.name, policy.max_buckets, policy.max_connections}),
      clock_updater_("cannot set the clocks", 100ms, [this] { kernel_.clock.update(); }),
      rollback_(kernel_.settings, kernel_.active_policy),
      attachment_(kernel_.programs, kernel_.maps, kernel_.settings, kernel_.control),
      database_(checked_database_path(policy)), runtime_settings_(database_),
      live_(kernel_.clock, kernel_.active_policy, database_, runtime_settings_),
      batteries_(kernel_.maps, kernel_.clock, runtime_settings_),
      saver_(kernel_.maps, kernel_.clock, kernel_.control, kernel_.active_policy, database_),
      identities_(kernel_.maps, kernel_.settings, kernel_.clock, database_),
      fleet_(kernel_.maps, kernel_.clock, kernel_.control, kernel_.active_policy, kernel_.fleet_flags, database_,
             runtime_settings_, identities_.registered()),
      decider_(kernel_.maps, kernel_.settings, kernel_.clock, kernel_.control, kernel_.active_policy, identities_,
               fleet_),
      host_watcher_(std::in_place, [this](const std::set<std::string> &down) { live_.set_hosts_down(down); }),
      tls_lookout_(kernel_.maps), watch_(kernel_.maps, kernel_.settings, kernel_.clock, kernel_.active_policy,
                                         database_, fleet_, identities_, [this] { return health(); }),
      memory_trimmer_("cannot return free memory", 2s, [] { ::malloc_trim(0); }),
      server_(socket_path(policy.name), handlers_) {
    add_commands();
    log_warnings(policy);
    publish(policy);
    if (kernel_.programs.is_fresh()) {
        restore_balances(kernel_.maps, kernel_.clock, kernel_.active_policy, database_);
        batteries_.configure(policy); // before the first request; pinned maps have the levels already
    }
    fleet_.configure(policy);
    handover_.emplace(kernel_.programs, kernel_.settings, kernel_.clock, kernel_.control, kernel_.heartbeat, decider_);
    std::atomic_ref(kernel_.settings.serving) = true;
    follow(policy);
    flow_sweeper_.emplace(kernel_.maps, kernel_.settings, kernel_.clock, kernel_.control);
    server_.open();

    // What follows would lose balances or the chosen mode to a policy whose start then failed.
    rollback_.cancel();
    live_.forget_mode_if_file_agrees();
    saver_.start();
    evictor_.emplace(kernel_.maps, kernel_.clock, kernel_.control, kernel_.active_policy);
}

std::vector<std::string> Daemon::reload() {
    const std::lock_guard lock(reload_mutex_);
    try {
        Policy next = load_policy(policy_.file);
        check_reloadable(next);
        switch_to(next);
        policy_ = std::move(next);
    } catch (const std::exception &failure) {
        set_reload_failure(failure.what());
        log_error(std::string("not reloaded: ") + failure.what());
        throw;
    }
    set_reload_failure("");
    live_.forget_mode_if_file_agrees();
    log_warnings(policy_);
    log_info("reloaded " + policy_.file.string());
    return policy_.warnings;
}

void Daemon::switch_to(const Policy &next) {
    const auto apply = [this](const Policy &policy) {
        publish(policy);
        follow(policy);
        fleet_.configure(policy);
    };
    try {
        apply(next);
    } catch (const std::exception &failure) {
        try {
            apply(policy_);
        } catch (const std::exception &second) {
            throw std::runtime_error(std::string(failure.what()) +
                                     "; going back to the earlier policy failed too, so "
                                     "restart the daemon: " +
                                     second.what());
        }
        throw;
    }
}

void Daemon::set_reload_failure(const std::string &failure) {
    const std::lock_guard lock(reload_failure_mutex_);
    reload_failure_ = failure;
    sd_notify(0, failure.empty() ? "STATUS=" : "STATUS=The last reload failed; `penstock status` says why");
}

Health Daemon::health() const {
    Health health{.attached = is_attached(attachment_),
                  .relay_up = kernel_.heartbeat.is_beating(),
                  .save_failure = database_.save_failure()};
    const std::lock_guard lock(reload_failure_mutex_);
    health.reload_failure = reload_failure_;
    return health;
}

void Daemon::stop() {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + drain_timeout;
    std::atomic_ref(kernel_.settings.serving) = false;
    server_.close();

    // A large table takes seconds to save, so whatever is slow is done while the relay drains.
    std::future<void> drained = std::async(std::launch::async, [&] {
        handover_->drain(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
        identities_.stop_calling_back();
        fleet_.leave();
    });
    evictor_.reset();
    saver_.stop();
    const auto save_began = Clock::now();
    const bool saves_quickly = try_to_save() && Clock::now() - save_began < quick_save;
    host_watcher_.reset();
    drained.get();

    // Without this, what the last relayed requests were charged or refunded is only in the pinned maps.
    if (saves_quickly) try_to_save();
}

bool Daemon::try_to_save() {
    try {
        saver_.save();
        return true;
    } catch (const std::exception &failure) {
        log_error(std::string("the balances are not saved, so a reboot or a detach would lose the latest: ") +
                  failure.what());
        return false;
    }
}

// No file is created for a policy that cannot work on this host.
std::filesystem::path Daemon::checked_database_path(const Policy &policy) const {
    attachment_.check(policy);
    Fleet::check(policy);
    find_control_group(policy.control_group);
    return policy.state_dir / (policy.name + ".db");
}

void Daemon::check_reloadable(const Policy &next) const {
    if (next.name != policy_.name || next.state_dir != policy_.state_dir) {
        throw PolicyError(next.file.string() + ": name and state_dir cannot change in a reload; restart the daemon");
    }
    attachment_.check(next);
    Fleet::check(next);
}

// The parts that may refuse a policy come first, so that the kernel sees only one that all of them accept.
void Daemon::publish(const Policy &policy) {
    server_.admit(find_control_group(policy.control_group));
    watch_.configure(policy);
    identities_.configure(policy);
    live_.set_policy(policy);
}

void Daemon::follow(const Policy &policy) {
    host_watcher_->configure(policy);
    attachment_.configure(policy);
    batteries_.configure(policy);
}

void Daemon::add_commands() {
    handlers_.commands["reload"] = [this](Exchange &exchange) { exchange.send(reload()); };
    handlers_.commands["stop"] = [](Exchange &) { ::kill(::getpid(), SIGTERM); }; // for `penstock detach`
    handlers_.status_sections["relay"] = [this] { return relay_section(handover_->stats()); };
    add_status_command(handlers_, kernel_.maps, kernel_.settings, kernel_.clock, kernel_.active_policy, attachment_,
                       live_, [this] { return health(); });
    add_policy_commands(handlers_, kernel_.clock, kernel_.active_policy, live_);
    add_bucket_commands(handlers_, kernel_.maps, kernel_.clock, kernel_.active_policy, runtime_settings_, saver_,
                        fleet_);
    watch_.add_commands(handlers_);
    add_fleet_status(handlers_, fleet_);
    add_battery_commands(handlers_, kernel_.maps, kernel_.active_policy, batteries_);
    add_unblock_command(handlers_, kernel_.maps, kernel_.clock);
    add_token_commands(handlers_, identities_, kernel_.active_policy,
                       [this](const std::string &org) { return live_.plan_of(org); });
}

} // namespace penstock
