// What operators tell a running daemon.
#include "daemon/control/facts.h"

#include <algorithm>

#include "daemon/store/database.h"

namespace penstock {

void Facts::announce(std::span<const Fact> facts) {
    const std::lock_guard lock(mutex_);
    store_and_enforce(facts);
    if (listener_) listener_(facts);
}

void Facts::apply(std::span<const Fact> facts) {
    const std::lock_guard lock(mutex_);
    store_and_enforce(facts);
}

void Facts::expire(FactKind kind, std::int64_t now_us) {
    const std::lock_guard lock(mutex_);
    std::vector<Fact> ended;
    for_each(kind, [&](const Fact &fact) {
        if (fact.time_us && fact.time_us <= now_us) ended.push_back({kind, fact.key, std::nullopt});
    });
    if (!ended.empty()) store_and_enforce(ended);
}

void Facts::for_each(FactKind kind, const std::function<void(const Fact &)> &visit) const {
    DatabaseReader reader(database_);
    Statement rows = reader.prepare("SELECT key, value, time_us FROM facts WHERE kind = ? ORDER BY key");
    for (rows.bind(static_cast<int>(kind)); rows.next();) {
        visit({kind, std::string(rows.text(0)), std::string(rows.text(1)), rows.integer(2)});
    }
}

std::vector<Fact> Facts::find(FactKind kind, std::span<const std::string> keys) const {
    DatabaseReader reader(database_);
    Statement row = reader.prepare("SELECT value, time_us FROM facts WHERE kind = ? AND key = ?");
    std::vector<Fact> found;
    for (const std::string &key : keys) {
        const bool exists = row.bind(static_cast<int>(kind), key).next();
        found.push_back(exists ? Fact{kind, key, std::string(row.text(0)), row.integer(1)}
                               : Fact{kind, key, std::nullopt});
    }
    return found;
}

void Facts::store_and_enforce(std::span<const Fact> facts) {
    Transaction transaction(database_);
    {
        Statement put = transaction.prepare("REPLACE INTO facts VALUES (?, ?, ?, ?)");
        Statement remove = transaction.prepare("DELETE FROM facts WHERE kind = ? AND key = ?");
        for (const Fact &fact : facts) {
            if (fact.kind == FactKind::reset) continue;
            const int kind = static_cast<int>(fact.kind);
            fact.value ? put.run(kind, fact.key, *fact.value, fact.time_us) : remove.run(kind, fact.key);
        }
    }
    transaction.commit();

    while (!facts.empty()) {
        const FactKind kind = facts.front().kind;
        const auto others = std::ranges::find_if(facts, [&](const Fact &fact) { return fact.kind != kind; });
        observers_.at(kind)({facts.begin(), others});
        facts = {others, facts.end()};
    }
}

} // namespace penstock
