// The instance's SQLite file.
#include "daemon/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "daemon/store/schema.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

constexpr int application_id = 0x50535443; // "PSTC"
constexpr int busy_timeout_ms = 5000;      // for a backup or an operator's sqlite3 shell
constexpr std::size_t idle_readers_max = 4;

[[noreturn]] void refuse(sqlite3 *connection, const std::string &fault) {
    throw std::runtime_error(std::string("the database ") + sqlite3_db_filename(connection, "main") + " " + fault);
}

[[noreturn]] void refuse_damaged(sqlite3 *connection, std::string_view finding) {
    refuse(connection, "is damaged (" + std::string(finding) +
                           "); restore it from a backup, or move it away to start with an empty one");
}

void check(sqlite3 *connection, int result) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) refuse_damaged(connection, sqlite3_errmsg(connection));
    refuse(connection, std::string("cannot be used: ") + sqlite3_errmsg(connection));
}

// SQLite gives its side files the mode of the main one.
std::filesystem::path created_private(const std::filesystem::path &file) {
    if (std::filesystem::create_directories(file.parent_path())) {
        std::filesystem::permissions(file.parent_path(), std::filesystem::perms::owner_all);
    }
    const Descriptor created(checked(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
                                     "cannot open the database " + file.string()));
    return file;
}

std::int64_t number(SqliteConnection &connection, std::string_view query) {
    Statement statement = connection.prepare(query);
    statement.next();
    return statement.integer(0);
}

void verify(SqliteConnection &connection) {
    if (number(connection, "PRAGMA application_id") != application_id) {
        refuse(connection.handle(), "is not Penstock's; move it away, or set another state_dir");
    }
    if (const auto version = number(connection, "PRAGMA user_version"); version != schema_version) {
        refuse(connection.handle(), "has schema version " + std::to_string(version) + " and this Penstock reads " +
                                        std::to_string(schema_version) +
                                        "; run the version that wrote it, or move it away to start with an empty one");
    }
    Statement findings = connection.prepare("PRAGMA quick_check(1)");
    findings.next();
    if (findings.text(0) != "ok") refuse_damaged(connection.handle(), findings.text(0));
}

void fold_log_on_close(SqliteConnection &connection, bool folds) {
    check(connection.handle(),
          sqlite3_db_config(connection.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, folds ? 0 : 1, nullptr));
}

} // namespace

void Statement::Finalize::operator()(sqlite3_stmt *statement) const { sqlite3_finalize(statement); }

Statement::Statement(sqlite3 *connection, std::string_view sql) {
    sqlite3_stmt *statement = nullptr;
    check(connection, sqlite3_prepare_v2(connection, sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
    statement_.reset(statement);
}

bool Statement::next() {
    const int result = sqlite3_step(statement_.get());
    check(sqlite3_db_handle(statement_.get()), result);
    return result == SQLITE_ROW;
}

bool Statement::is_null(int column) const { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }

std::int64_t Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string_view Statement::text(int column) const {
    const Blob bytes = blob(column);
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

Blob Statement::blob(int column) const {
    const auto *bytes = static_cast<const std::byte *>(sqlite3_column_blob(statement_.get(), column));
    return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::rewind() { sqlite3_reset(statement_.get()); }

std::int64_t Statement::changes() const { return sqlite3_changes64(sqlite3_db_handle(statement_.get())); }

void Statement::bind_at(int position, std::int64_t value) {
    check(sqlite3_db_handle(statement_.get()), sqlite3_bind_int64(statement_.get(), position, value));
}

// A null pointer would be bound as NULL.
void Statement::bind_at(int position, std::string_view value) {
    check(sqlite3_db_handle(statement_.get()),
          sqlite3_bind_text64(statement_.get(), position, value.empty() ? "" : value.data(), value.size(),
                              SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind_at(int position, Blob value) {
    const void *bytes = value.empty() ? static_cast<const void *>("") : value.data();
    check(sqlite3_db_handle(statement_.get()),
          sqlite3_bind_blob64(statement_.get(), position, bytes, value.size(), SQLITE_TRANSIENT));
}

void Statement::bind_null(int position) {
    check(sqlite3_db_handle(statement_.get()), sqlite3_bind_null(statement_.get(), position));
}

void SqliteConnection::Close::operator()(sqlite3 *connection) const { sqlite3_close_v2(connection); }

SqliteConnection::SqliteConnection(const std::filesystem::path &file) {
    sqlite3 *connection = nullptr;
    const int result = sqlite3_open_v2(file.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(connection);
    if (result != SQLITE_OK) {
        throw std::runtime_error("cannot open the database " + file.string() + ": " + sqlite3_errstr(result));
    }
    sqlite3_busy_timeout(connection, busy_timeout_ms);
}

void SqliteConnection::execute(const std::string &script) {
    check(handle(), sqlite3_exec(handle(), script.c_str(), nullptr, nullptr, nullptr));
}

Database::Database(const std::filesystem::path &file) : file_(file), writer_(created_private(file)) {
    fold_log_on_close(writer_, false); // which would write to a file that we are about to refuse
    if (std::filesystem::file_size(file) == 1) refuse_damaged(writer_.handle(), "cut short"); // SQLite sees it as empty
    if (number(writer_, "SELECT count(*) FROM sqlite_schema") == 0 && number(writer_, "PRAGMA user_version") == 0) {
        writer_.execute("BEGIN; PRAGMA application_id = " + std::to_string(application_id) +
                        "; PRAGMA user_version = " + std::to_string(schema_version) + ";" + schema + "COMMIT");
    }
    verify(writer_);
    fold_log_on_close(writer_, true);
    writer_.execute("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;"
                    "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST");
}

void Database::report_damage(std::string_view finding) {
    const std::lock_guard lock(writer_mutex_);
    fold_log_on_close(writer_, false);
    refuse_damaged(writer_.handle(), finding);
}

DatabaseReader::DatabaseReader(Database &database) : database_(database) {
    const std::lock_guard lock(database.readers_mutex_);
    if (database.idle_readers_.empty()) {
        connection_.emplace(database.file_);
        connection_->execute("PRAGMA query_only = ON; PRAGMA cache_size = -512"); // KiB
    } else {
        connection_ = std::move(database.idle_readers_.back());
        database.idle_readers_.pop_back();
    }
    connection_->execute("BEGIN"); // so that the file is locked once, not for each row looked up
}

DatabaseReader::~DatabaseReader() {
    sqlite3_exec(connection_->handle(), "ROLLBACK", nullptr, nullptr, nullptr);
    const std::lock_guard lock(database_.readers_mutex_);
    if (database_.idle_readers_.size() < idle_readers_max) database_.idle_readers_.push_back(std::move(*connection_));
}

Transaction::Transaction(Database &database) : turn_(database.writer_mutex_), connection_(database.writer_) {
    connection_.execute("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
    if (turn_) sqlite3_exec(connection_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
    connection_.execute("COMMIT");
    turn_.unlock();
}

} // namespace penstock
