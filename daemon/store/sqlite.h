// SQLite's connections and statements, with failures turned into exceptions.
#pragma once

#include <sqlite3.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace penstock {

class SqliteConnection;

using Blob = std::span<const std::byte>;

// The disk is full, read-only or failing, so the same thing may work later.
struct DiskError : std::runtime_error {
    DiskError(const std::filesystem::path &file, const std::string &cause);
};

// Must not outlive the DatabaseReader or Transaction that prepared it. Prepare it once to use it for many rows.
class Statement {
public:
    Statement(SqliteConnection &connection, std::string_view sql);

    // Starts the statement again with copies of `values`: integers, text, Blobs, or optionals of those.
    template <typename... Values>
    Statement &bind(const Values &...values) {
        sqlite3_reset(statement_.get());
        [[maybe_unused]] int position = 0;
        (bind_at(++position, values), ...);
        return *this;
    }

    // Runs a statement that gives no rows, and returns how many it changed.
    template <typename... Values>
    std::int64_t run(const Values &...values) {
        bind(values...).next();
        return sqlite3_changes64(sqlite3_db_handle(statement_.get()));
    }

    // Moves to the next row, if there is one. Views of a row last until then.
    bool next();

    bool is_null(int column) const { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }
    std::int64_t integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
    std::string_view text(int column) const;
    Blob blob(int column) const;

private:
    void bind_at(int position, std::int64_t value);
    void bind_at(int position, std::string_view value);
    void bind_at(int position, Blob value);
    void bind_null(int position);
    template <typename Value>
    void bind_at(int position, const std::optional<Value> &value) {
        value ? bind_at(position, *value) : bind_null(position);
    }

    SqliteConnection *connection_;
    std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement_{nullptr, sqlite3_finalize};
};

// For one thread at a time, together with its statements.
class SqliteConnection {
public:
    // `options` are the parameters of an SQLite URI. Without a file's name, the database is a temporary one.
    explicit SqliteConnection(std::filesystem::path file, const std::string &options = "mode=rw");
    SqliteConnection(const SqliteConnection &) = delete;

    Statement prepare(std::string_view sql) { return {*this, sql}; }
    void execute(const std::string &script);
    std::int64_t number(std::string_view query);
    sqlite3 *handle() { return handle_.get(); }

    // Throws unless SQLite's `result` is a success.
    void check(int result);
    // What check() last threw, if it has thrown since this was last called.
    std::string take_failure() { return std::exchange(failure_, {}); }

    [[noreturn]] void refuse(const std::string &fault) const;
    [[noreturn]] void refuse_damaged(std::string_view finding) const;

private:
    [[noreturn]] void fail(int result) const;

    std::filesystem::path file_;
    std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> handle_{nullptr, sqlite3_close_v2};
    std::string failure_;
};

// The URI by which SQLite opens `file` with `options`.
std::string sqlite_uri(const std::filesystem::path &file, const std::string &options);

} // namespace penstock
