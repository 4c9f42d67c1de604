// Merges this host's changes and other hosts' into the journal and into force. Of two changes to one thing, the later
// holds, and the earlier is never in force after it.
#pragma once

#include <map>
#include <mutex>

#include "daemon/fleet/journal.h"
#include "daemon/identity/registered_tokens.h"
#include "daemon/state/runtime_settings.h"

namespace penstock {

// `now_us` is by Redis's clock, which is `skew_us` ahead of this host's.
// Thread-safe.
class ChangeMerger {
public:
    ChangeMerger(Database &database, RuntimeSettings &runtime_settings, RegisteredTokens &tokens)
        : journal_(database), runtime_settings_(runtime_settings), tokens_(tokens) {}

    // For what a command on this host has just put into force. Call them from the listeners of RuntimeSettings and of
    // RegisteredTokens, which run under those objects' locks.
    void record_local(std::span<const RuntimeSetting> runtime_settings, std::int64_t now_us, std::int64_t skew_us);
    void record_local(std::span<const Registration> registrations, std::int64_t now_us);

    // For what Redis has sent. One thread at a time may call it.
    void merge_remote(std::vector<Change> changes, std::int64_t skew_us);

private:
    // Fills the incoming lists with the changes that are newer than the journal's entries, and returns those entries.
    std::vector<Change> select_incoming(std::span<const Change> changes, std::int64_t skew_us);

    Journal journal_;
    RuntimeSettings &runtime_settings_;
    RegisteredTokens &tokens_;

    // Remote changes on their way into apply(). A local command can take apply()'s lock first, after the journal was
    // consulted. record_local() then overwrites the incoming change with the command's, so that apply(), which reads
    // its list only once it has the lock, cannot undo the command. Even a moment of that could cap a balance.
    std::mutex mutex_;
    std::vector<RuntimeSetting> incoming_settings_;
    std::vector<Registration> incoming_tokens_;
    std::map<std::pair<int, std::string>, std::size_t> incoming_index_; // by kind and key
};

} // namespace penstock
