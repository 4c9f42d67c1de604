// SQLite's connections and statements.
#include "daemon/store/sqlite.h"

#include <fmt/core.h>

#include <system_error>

namespace penstock {
namespace {

constexpr int busy_timeout_ms = 5000; // for a backup or an operator's sqlite3 shell

} // namespace

DiskError::DiskError(const std::filesystem::path &file, const std::string &cause)
    : std::runtime_error(fmt::format("the database {} cannot be used ({}); see that its disk has room and is writable",
                                     file.string(), cause)) {}

std::string sqlite_uri(const std::filesystem::path &file, const std::string &options) {
    std::string uri = file.is_absolute() ? "file://" : "file:";
    for (const char c : file.string())
        uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", c) : std::string{c};
    return uri + "?" + options;
}

Statement::Statement(SqliteConnection &connection, std::string_view sql) : connection_(&connection) {
    sqlite3_stmt *statement = nullptr;
    connection.check(
        sqlite3_prepare_v2(connection.handle(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
    statement_.reset(statement);
}

bool Statement::next() {
    const int result = sqlite3_step(statement_.get());
    connection_->check(result);
    return result == SQLITE_ROW;
}

std::string_view Statement::text(int column) const {
    const Blob bytes = blob(column);
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

Blob Statement::blob(int column) const {
    const auto *bytes = static_cast<const std::byte *>(sqlite3_column_blob(statement_.get(), column));
    return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::bind_at(int position, std::int64_t value) {
    connection_->check(sqlite3_bind_int64(statement_.get(), position, value));
}

// A null pointer would be bound as NULL.
void Statement::bind_at(int position, std::string_view value) {
    connection_->check(sqlite3_bind_text64(statement_.get(), position, value.empty() ? "" : value.data(), value.size(),
                                           SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind_at(int position, Blob value) {
    const void *bytes = value.empty() ? static_cast<const void *>("") : value.data();
    connection_->check(sqlite3_bind_blob64(statement_.get(), position, bytes, value.size(), SQLITE_TRANSIENT));
}

void Statement::bind_null(int position) { connection_->check(sqlite3_bind_null(statement_.get(), position)); }

SqliteConnection::SqliteConnection(std::filesystem::path file, const std::string &options) : file_(std::move(file)) {
    sqlite3 *connection = nullptr;
    const int result = sqlite3_open_v2(sqlite_uri(file_, options).c_str(), &connection,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(connection);
    check(result);
    sqlite3_busy_timeout(connection, busy_timeout_ms);
}

void SqliteConnection::execute(const std::string &script) {
    check(sqlite3_exec(handle(), script.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t SqliteConnection::number(std::string_view query) {
    Statement statement = prepare(query);
    statement.next();
    return statement.integer(0);
}

void SqliteConnection::check(int result) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
    try {
        fail(result);
    } catch (const std::runtime_error &failure) {
        failure_ = failure.what();
        throw;
    }
}

void SqliteConnection::fail(int result) const {
    std::string cause = sqlite3_errmsg(handle_.get());
    if (const int code = sqlite3_system_errno(handle_.get()); code && result == SQLITE_IOERR) {
        cause += ": " + std::generic_category().message(code);
    }
    switch (result) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        refuse_damaged(cause);
    case SQLITE_FULL:
    case SQLITE_READONLY:
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        throw DiskError(file_, cause);
    default:
        refuse("cannot be used: " + cause);
    }
}

void SqliteConnection::refuse(const std::string &fault) const {
    throw std::runtime_error("the database " + file_.string() + " " + fault);
}

void SqliteConnection::refuse_damaged(std::string_view finding) const {
    refuse("is damaged (" + std::string(finding) +
           "); restore it from a backup, or move it away to start with an empty one");
}

} // namespace penstock
