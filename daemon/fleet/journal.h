// The last change to each override, plan, battery level and registered token, with the version that orders it in the
// fleet. Every host keeps all of them, so that any host can fill an empty Redis again.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace penstock {

class Database;

// The kind of a registered token's changes. Any other is a SettingKind.
constexpr int token_kind = 100;

// A removal is remembered this long. A host that has been away for longer can bring back what was removed.
constexpr std::int64_t removal_memory_us = 30LL * 86400 * 1000000;

// Times are by Redis's clock.
struct Change {
    int kind = 0;
    std::string key;
    std::optional<std::string> value; // none for a removal
    std::int64_t time_us = 0;         // the setting's own, or 0
    std::int64_t version = 0;         // when it was made, or just after the version that it replaced

    bool operator==(const Change &) const = default;
};

// Thread-safe.
class Journal {
public:
    // How far Redis's stream of changes has been read.
    struct Cursor {
        std::int64_t epoch = 0;
        std::string entry = "0";
    };

    explicit Journal(Database &database) : database_(database) {}

    // Records what commands on this host have done. Their versions are raised, if need be, above those they replace.
    void record(std::span<const Change> changes);

    // Records what was done while there was no fleet, or just before a crash. Such changes get the lowest
    // version, so that any change from the fleet wins.
    void catch_up(std::int64_t skew_us);
    void prune_removals(std::int64_t now_us);

    // Registered tokens come last, since there may be millions.
    std::vector<Change> unsent(std::size_t count) const;
    void mark_sent(std::span<const Change> changes);

    // For each, what the journal has under its kind and key, or a removal of version 0.
    std::vector<Change> look_up(std::span<const Change> changes) const;

    // Stores each of `changes` that is no older than its entry in `expected`, which look_up() gave. Returns those whose
    // entry has changed since then, and does not store them.
    std::vector<Change> accept(std::span<const Change> changes, std::span<const Change> expected);

    // In a new epoch, reading starts from the beginning and everything is unsent again.
    Cursor cursor_in(std::int64_t epoch);
    void save_cursor(const Cursor &cursor);

private:
    Database &database_;
};

} // namespace penstock
