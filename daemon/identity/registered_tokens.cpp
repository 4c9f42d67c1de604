// The tokens that the operator has registered, kept in the database by their SHA-256.
#include "daemon/identity/registered_tokens.h"

#include <cstring>

#include "daemon/store/database.h"

namespace penstock {

Blob as_blob(const Sha256 &digest) { return std::as_bytes(std::span(digest)); }

Sha256 as_digest(Blob blob) {
    Sha256 digest{};
    std::memcpy(digest.data(), blob.data(), std::min(blob.size(), digest.size()));
    return digest;
}

std::vector<Registration> RegisteredTokens::store(std::span<const Registration> changes) {
    Transaction transaction(database_);
    Statement add = transaction.prepare("INSERT INTO tokens VALUES (?, ?) "
                                        "ON CONFLICT DO UPDATE SET org = excluded.org WHERE org != excluded.org");
    Statement remove = transaction.prepare("DELETE FROM tokens WHERE digest = ?");
    std::vector<Registration> made;
    for (const Registration &change : changes) {
        const Blob digest = as_blob(change.digest);
        if (change.org.empty() ? remove.run(digest) : add.run(digest, change.org)) made.push_back(change);
    }
    transaction.commit();
    return made;
}

size_t RegisteredTokens::apply(std::span<const Registration> changes, Origin origin) {
    const std::lock_guard in_order(changing_);
    const std::vector<Registration> made = store(changes);
    if (made.empty()) return 0;
    for (const Listener &listener : listeners_) listener(made, origin);
    return made.size();
}

std::optional<std::string> RegisteredTokens::org_of(const Sha256 &digest) const {
    DatabaseReader reader(database_);
    Statement row = reader.prepare("SELECT org FROM tokens WHERE digest = ?");
    if (!row.bind(as_blob(digest)).next()) return std::nullopt;
    return std::string(row.text(0));
}

std::vector<Registration> RegisteredTokens::page(const std::optional<Sha256> &after, size_t count,
                                                 const std::string &org) const {
    DatabaseReader reader(database_);
    Statement rows =
        reader.prepare("SELECT digest, org FROM tokens WHERE digest > ? AND ? IN ('', org) ORDER BY digest LIMIT ?");
    rows.bind(after ? as_blob(*after) : Blob(), org, static_cast<std::int64_t>(count));
    std::vector<Registration> found;
    while (rows.next()) found.push_back({as_digest(rows.blob(0)), std::string(rows.text(1))});
    return found;
}

} // namespace penstock
