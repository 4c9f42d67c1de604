// The policy file together with what has been changed while running, kept published.
#pragma once

#include <atomic>
#include <mutex>

#include "daemon/control/facts.h"
#include "daemon/policy/compile.h"
#include "daemon/support/periodic.h"

namespace penstock {

class Kernel;

struct TimedOverride {
    Override change;
    std::int64_t ends_us = 0; // Unix time; 0 for never
};

// Thread-safe. Each change is stored and in force when its call returns, and one that throws has changed nothing.
class LivePolicy {
public:
    // Publishes nothing before set_policy().
    LivePolicy(Kernel &kernel, Database &database, Facts &facts);

    void set_policy(const Policy &policy);
    void set_hosts_down(std::set<std::string> urls);

    // Holds, through reloads and restarts, until the policy file comes to say the same.
    void set_mode(Mode mode);
    bool mode_differs_from_file() const;

    void set_override(const TimedOverride &timed);
    bool remove_override(const std::string &limit, const std::string &org); // false if there is none
    std::vector<TimedOverride> overrides() const;

    void set_plan(const std::string &org, const std::string &plan);
    bool remove_plan(const std::string &org); // false if there is none
    std::map<std::string, std::string> plans() const;
    std::string plan_of(const std::string &org) const; // empty for none

private:
    LiveState stored_state() const;
    bool remove(FactKind kind, const std::string &key);
    void store_mode(std::optional<Mode> mode);
    void publish(const Policy &policy);
    void republish();
    void end_overrides();

    Kernel &kernel_;
    Database &database_;
    Facts &facts_;
    mutable std::mutex mutex_; // never held while calling Facts::announce(), which calls back
    std::optional<Policy> policy_;
    std::optional<Mode> chosen_mode_;
    std::set<std::string> hosts_down_;
    std::atomic<std::int64_t> next_end_us_ = 0; // of an override; 0 if none has an end
    Periodic periodic_;
};

} // namespace penstock
