// The last change to each override, plan, battery level and registered token.
#include "daemon/fleet/journal.h"

#include "daemon/store/database.h"

namespace penstock {
namespace {

constexpr std::string_view select_one = "SELECT * FROM fleet_journal WHERE kind = ? AND key = ?";
constexpr std::string_view replace_cursor = "REPLACE INTO fleet_place VALUES (1, ?, ?)";

Blob blob_of(const std::string &bytes) { return std::as_bytes(std::span(bytes)); }

std::optional<Blob> blob_of(const std::optional<std::string> &bytes) {
    return bytes ? std::optional(blob_of(*bytes)) : std::nullopt;
}

Change change_in(const Statement &row) {
    return {.kind = static_cast<int>(row.integer(0)),
            .key = std::string(row.text(1)),
            .value = row.is_null(2) ? std::nullopt : std::optional<std::string>(row.text(2)),
            .time_us = row.integer(3),
            .version = row.integer(4)};
}

Change entry_for(Statement &select, const Change &change) {
    if (select.bind(change.kind, blob_of(change.key)).next()) return change_in(select);
    return {.kind = change.kind, .key = change.key};
}

} // namespace

// The changes are in force on this host already, so the fleet must hear of them even if the disk has just filled up.
void Journal::record(std::span<const Change> changes) {
    database_.write_or_defer([kept = std::vector(changes.begin(), changes.end())](Transaction &transaction) {
        Statement put = transaction.prepare(R"(
        INSERT INTO fleet_journal VALUES (?, ?, ?, ?, ?, true) ON CONFLICT DO UPDATE
        SET value = excluded.value, time = excluded.time, version = max(excluded.version, version + 1), unsent = true)");
        for (const Change &change : kept) {
            put.run(change.kind, blob_of(change.key), blob_of(change.value), change.time_us, change.version);
        }
    });
}

void Journal::catch_up(std::int64_t skew_us) {
    Transaction transaction(database_);
    transaction
        .prepare(R"(
        INSERT INTO fleet_journal SELECT *, 1, true FROM (
            SELECT kind, CAST(key AS BLOB), CAST(value AS BLOB), iif(time_us, time_us + ?2, 0) FROM facts
            UNION ALL SELECT ?1, digest, CAST(org AS BLOB), 0 FROM tokens) WHERE true
        ON CONFLICT DO UPDATE SET value = excluded.value, time = excluded.time, version = version + 1, unsent = true
        WHERE value IS NOT excluded.value)")
        .run(token_kind, skew_us);
    transaction
        .prepare(R"(
        UPDATE fleet_journal AS j SET value = NULL, version = version + 1, unsent = true
        WHERE value IS NOT NULL AND NOT iif(kind = ?,
            EXISTS (SELECT 1 FROM tokens WHERE digest = j.key),
            EXISTS (SELECT 1 FROM facts WHERE kind = j.kind AND key = CAST(j.key AS TEXT))))")
        .run(token_kind);
    transaction.commit();
}

void Journal::prune_removals(std::int64_t now_us) {
    Transaction transaction(database_);
    transaction.prepare("DELETE FROM fleet_journal WHERE value IS NULL AND NOT unsent AND version < ?")
        .run(now_us - removal_memory_us);
    transaction.commit();
}

std::vector<Change> Journal::unsent(std::size_t count) const {
    DatabaseReader reader(database_);
    Statement rows =
        reader.prepare("SELECT * FROM fleet_journal INDEXED BY fleet_unsent WHERE unsent ORDER BY kind, key LIMIT ?");
    std::vector<Change> changes;
    for (rows.bind(static_cast<std::int64_t>(count)); rows.next();) changes.push_back(change_in(rows));
    return changes;
}

void Journal::mark_sent(std::span<const Change> changes) {
    Transaction transaction(database_);
    Statement mark =
        transaction.prepare("UPDATE fleet_journal SET unsent = false WHERE kind = ? AND key = ? AND version = ?");
    for (const Change &change : changes) mark.run(change.kind, blob_of(change.key), change.version);
    transaction.commit();
}

std::vector<Change> Journal::look_up(std::span<const Change> changes) const {
    DatabaseReader reader(database_);
    Statement select = reader.prepare(select_one);
    std::vector<Change> entries;
    for (const Change &change : changes) entries.push_back(entry_for(select, change));
    return entries;
}

std::vector<Change> Journal::accept(std::span<const Change> changes, std::span<const Change> expected) {
    std::vector<Change> left_out;
    Transaction transaction(database_);
    {
        Statement select = transaction.prepare(select_one);
        Statement put = transaction.prepare("REPLACE INTO fleet_journal VALUES (?, ?, ?, ?, ?, false)");
        for (std::size_t i = 0; i < changes.size(); i++) {
            const Change &change = changes[i];
            if (entry_for(select, change) != expected[i]) {
                left_out.push_back(change);
            } else if (change.version >= expected[i].version) {
                put.run(change.kind, blob_of(change.key), blob_of(change.value), change.time_us, change.version);
            }
        }
    }
    transaction.commit();
    return left_out;
}

Journal::Cursor Journal::cursor_in(std::int64_t epoch) {
    Transaction transaction(database_);
    {
        Statement row = transaction.prepare("SELECT entry FROM fleet_place WHERE epoch = ?");
        if (row.bind(epoch).next()) return {epoch, std::string(row.text(0))};
    }
    Cursor beginning{.epoch = epoch};
    transaction.prepare("UPDATE fleet_journal SET unsent = true").run();
    transaction.prepare(replace_cursor).run(epoch, beginning.entry);
    transaction.commit();
    return beginning;
}

void Journal::save_cursor(const Cursor &cursor) {
    Transaction transaction(database_);
    transaction.prepare(replace_cursor).run(cursor.epoch, cursor.entry);
    transaction.commit();
}

} // namespace penstock
