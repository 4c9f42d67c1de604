// Merges this host's changes and other hosts' into the journal and into force.
#include "daemon/fleet/change_merger.h"

namespace penstock {
namespace {

// A time of 0 means none.
std::int64_t shifted(std::int64_t time_us, std::int64_t by_us) { return time_us ? time_us + by_us : 0; }

} // namespace

void ChangeMerger::record_local(std::span<const RuntimeSetting> runtime_settings, std::int64_t now_us,
                                std::int64_t skew_us) {
    const std::lock_guard lock(mutex_);
    std::vector<Change> changes;
    for (const RuntimeSetting &setting : runtime_settings) {
        if (setting.kind == SettingKind::reset) continue;
        const int kind = static_cast<int>(setting.kind);
        changes.push_back({kind, setting.key, setting.value, shifted(setting.time_us, skew_us), now_us});
        const auto incoming = incoming_index_.find({kind, setting.key});
        if (incoming != incoming_index_.end()) incoming_settings_[incoming->second] = setting;
    }
    if (!changes.empty()) journal_.record(changes);
}

void ChangeMerger::record_local(std::span<const Registration> registrations, std::int64_t now_us) {
    const std::lock_guard lock(mutex_);
    std::vector<Change> changes;
    for (const auto &[digest, org] : registrations) {
        const std::string key(digest.begin(), digest.end());
        changes.push_back({token_kind, key, org.empty() ? std::nullopt : std::optional(org), 0, now_us});
        const auto incoming = incoming_index_.find({token_kind, key});
        if (incoming != incoming_index_.end()) incoming_tokens_[incoming->second].org = org;
    }
    journal_.record(changes);
}

// A change that raced with a local command is tried again, since it may still be the later of the two.
void ChangeMerger::merge_remote(std::vector<Change> changes, std::int64_t skew_us) {
    while (!changes.empty()) {
        const std::vector<Change> known = select_incoming(changes, skew_us);
        if (!incoming_settings_.empty()) runtime_settings_.apply(incoming_settings_);
        if (!incoming_tokens_.empty()) tokens_.apply(incoming_tokens_, RegisteredTokens::Origin::fleet);
        changes = journal_.accept(changes, known);
    }
}

std::vector<Change> ChangeMerger::select_incoming(std::span<const Change> changes, std::int64_t skew_us) {
    const std::lock_guard lock(mutex_);
    incoming_settings_.clear();
    incoming_tokens_.clear();
    incoming_index_.clear();
    std::vector<Change> known = journal_.look_up(changes);
    for (std::size_t i = 0; i < changes.size(); i++) {
        const Change &change = changes[i];
        if (change.version < known[i].version || change == known[i]) continue;
        std::size_t &index = incoming_index_[{change.kind, change.key}];
        if (change.kind == token_kind) {
            index = incoming_tokens_.size();
            incoming_tokens_.push_back({as_digest(std::as_bytes(std::span(change.key))), change.value.value_or("")});
        } else {
            index = incoming_settings_.size();
            incoming_settings_.push_back(
                {static_cast<SettingKind>(change.kind), change.key, change.value, shifted(change.time_us, -skew_us)});
        }
    }
    return known;
}

} // namespace penstock
