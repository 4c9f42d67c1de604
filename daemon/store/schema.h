// Every table of the database. Times are microseconds of Unix time unless a comment says otherwise.
#pragma once

namespace penstock {

// Changes whenever a table's layout or meaning does.
constexpr int schema_version = 1;

constexpr const char *schema = R"(
-- Overrides, plans and battery levels, as daemon/control/facts.h describes them.
CREATE TABLE facts (
    kind INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

-- Registered tokens, by their SHA-256.
CREATE TABLE tokens (
    digest BLOB NOT NULL PRIMARY KEY,
    org TEXT NOT NULL
) WITHOUT ROWID;
)";

} // namespace penstock
