// The instance's SQLite file, usable from any thread. Its tables are in schema.h.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace penstock {

using Blob = std::span<const std::byte>;

// Must not outlive the DatabaseReader or Transaction that prepared it. Prepare it once to use it for many rows.
class Statement {
public:
    Statement(sqlite3 *connection, std::string_view sql);

    // Starts the statement again with copies of `values`: integers, text, Blobs, or optionals of those.
    template <typename... Values>
    Statement &bind(const Values &...values) {
        rewind();
        [[maybe_unused]] int position = 0;
        (bind_at(++position, values), ...);
        return *this;
    }

    // Runs a statement that gives no rows, and returns how many it changed.
    template <typename... Values>
    std::int64_t run(const Values &...values) {
        bind(values...).next();
        return changes();
    }

    // Moves to the next row, if there is one. Views of a row last until then.
    bool next();

    bool is_null(int column) const;
    std::int64_t integer(int column) const;
    std::string_view text(int column) const;
    Blob blob(int column) const;

private:
    struct Finalize {
        void operator()(sqlite3_stmt *statement) const;
    };

    void rewind();
    std::int64_t changes() const;
    void bind_at(int position, std::int64_t value);
    void bind_at(int position, std::string_view value);
    void bind_at(int position, Blob value);
    void bind_null(int position);
    template <typename Value>
    void bind_at(int position, const std::optional<Value> &value) {
        value ? bind_at(position, *value) : bind_null(position);
    }

    std::unique_ptr<sqlite3_stmt, Finalize> statement_;
};

class SqliteConnection {
public:
    explicit SqliteConnection(const std::filesystem::path &file);

    Statement prepare(std::string_view sql) { return {handle_.get(), sql}; }
    void execute(const std::string &script);
    sqlite3 *handle() { return handle_.get(); }

private:
    struct Close {
        void operator()(sqlite3 *connection) const;
    };
    std::unique_ptr<sqlite3, Close> handle_;
};

class Database {
public:
    // Creates the file and its folder, for their owner only, if they are missing. Throws, leaving the file as it is,
    // if it is damaged or not of this version.
    explicit Database(const std::filesystem::path &file);

    // For damage that SQLite cannot see. Throws, and sees to it that closing leaves the file as it is.
    [[noreturn]] void report_damage(std::string_view finding);

private:
    friend class DatabaseReader;
    friend class Transaction;

    std::filesystem::path file_;
    std::mutex writer_mutex_;
    SqliteConnection writer_;
    std::mutex readers_mutex_;
    std::vector<SqliteConnection> idle_readers_;
};

// Sees what was committed before its first row. Never waits for a Transaction or another DatabaseReader, and never
// delays one.
class DatabaseReader {
public:
    explicit DatabaseReader(Database &database);
    DatabaseReader(const DatabaseReader &) = delete;
    DatabaseReader &operator=(const DatabaseReader &) = delete;
    ~DatabaseReader();

    Statement prepare(std::string_view sql) { return connection_->prepare(sql); }

private:
    Database &database_;
    std::optional<SqliteConnection> connection_;
};

// There is one at a time, so never wait for a client or the network while holding it. Rolled back unless committed.
class Transaction {
public:
    explicit Transaction(Database &database);
    ~Transaction();

    Statement prepare(std::string_view sql) { return connection_.prepare(sql); }

    // Returns once the changes are on disk.
    void commit();

private:
    std::unique_lock<std::mutex> turn_;
    SqliteConnection &connection_;
};

} // namespace penstock
