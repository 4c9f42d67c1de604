// Holds changes to settings for a moment, and sends only the last of several quick ones.
#include "client/settings_writer.h"

#include <algorithm>
#include <utility>

namespace penstock::client {

SettingsWriter::SettingsWriter(Client &client, Clock &clock, Hold hold) : client_(client), clock_(clock), hold_(hold) {}

void SettingsWriter::change(const std::string &setting, Request request) {
    const Instant now = clock_.now();
    Instant first_made = now;
    const auto earlier = std::ranges::find_if(
        unsent_, [&](const Change &other) { return other.setting == setting && other.request.url == request.url; });
    if (earlier != unsent_.end()) {
        first_made = earlier->first_made;
        unsent_.erase(earlier);
    }
    unsent_.push_back(
        {setting, std::move(request), first_made, std::min(now + hold_.quiet, first_made + hold_.longest)});
}

std::optional<Instant> SettingsWriter::next_due() const {
    if (unsent_.empty()) return std::nullopt;
    return std::ranges::min_element(unsent_, {}, &Change::due)->due;
}

std::vector<SettingsWriter::Sent> SettingsWriter::send_due() { return send_due_by(clock_.now()); }

std::vector<SettingsWriter::Sent> SettingsWriter::flush() { return send_due_by(Instant::max()); }

std::vector<SettingsWriter::Sent> SettingsWriter::send_due_by(Instant time) {
    for (auto change = unsent_.begin(); change != unsent_.end();) {
        if (change->due > time) {
            ++change;
            continue;
        }
        try {
            unreported_.push_back({change->setting, client_.call(change->request)});
        } catch (const Unreachable &) {
            throw;
        } catch (...) {
            unsent_.erase(change);
            throw;
        }
        change = unsent_.erase(change);
    }
    return std::exchange(unreported_, {});
}

} // namespace penstock::client
