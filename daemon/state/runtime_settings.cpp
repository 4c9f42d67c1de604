// Stores runtime settings and hands them to their observers.
#include "daemon/state/runtime_settings.h"

#include <algorithm>

#include "daemon/store/database.h"

namespace penstock {

void RuntimeSettings::announce(std::span<const RuntimeSetting> settings) {
    const std::lock_guard lock(mutex_);
    store_and_enforce(settings);
    if (listener_) listener_(settings);
}

void RuntimeSettings::apply(std::span<const RuntimeSetting> settings) {
    const std::lock_guard lock(mutex_);
    store_and_enforce(settings);
}

void RuntimeSettings::expire(SettingKind kind, std::int64_t now_us) {
    const std::lock_guard lock(mutex_);
    std::vector<RuntimeSetting> ended;
    for_each(kind, [&](const RuntimeSetting &setting) {
        if (setting.time_us && setting.time_us <= now_us) ended.push_back({kind, setting.key, std::nullopt});
    });
    if (!ended.empty()) store_and_enforce(ended);
}

void RuntimeSettings::for_each(SettingKind kind, const std::function<void(const RuntimeSetting &)> &visit) const {
    DatabaseReader reader(database_);
    Statement rows = reader.prepare("SELECT key, value, time_us FROM facts WHERE kind = ? ORDER BY key");
    for (rows.bind(static_cast<int>(kind)); rows.next();) {
        visit({kind, std::string(rows.text(0)), std::string(rows.text(1)), rows.integer(2)});
    }
}

std::vector<RuntimeSetting> RuntimeSettings::find(SettingKind kind, std::span<const std::string> keys) const {
    DatabaseReader reader(database_);
    Statement row = reader.prepare("SELECT value, time_us FROM facts WHERE kind = ? AND key = ?");
    std::vector<RuntimeSetting> found;
    for (const std::string &key : keys) {
        const bool exists = row.bind(static_cast<int>(kind), key).next();
        found.push_back(exists ? RuntimeSetting{kind, key, std::string(row.text(0)), row.integer(1)}
                               : RuntimeSetting{kind, key, std::nullopt});
    }
    return found;
}

void RuntimeSettings::store_and_enforce(std::span<const RuntimeSetting> settings) {
    Transaction transaction(database_);
    // The statements must be finalised before commit() lets another thread use the connection.
    {
        Statement put = transaction.prepare("REPLACE INTO facts VALUES (?, ?, ?, ?)");
        Statement remove = transaction.prepare("DELETE FROM facts WHERE kind = ? AND key = ?");
        for (const RuntimeSetting &setting : settings) {
            if (setting.kind == SettingKind::reset) continue;
            const int kind = static_cast<int>(setting.kind);
            setting.value ? put.run(kind, setting.key, *setting.value, setting.time_us) : remove.run(kind, setting.key);
        }
    }
    transaction.commit();

    while (!settings.empty()) {
        const SettingKind kind = settings.front().kind;
        const auto others =
            std::ranges::find_if(settings, [&](const RuntimeSetting &setting) { return setting.kind != kind; });
        observers_.at(kind)({settings.begin(), others});
        settings = {others, settings.end()};
    }
}

} // namespace penstock
