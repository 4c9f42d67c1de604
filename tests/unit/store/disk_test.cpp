// The database on a disk that is full or read-only, and its migrations there and elsewhere.
#include <gmock/gmock.h>

#include <csignal>

#include "daemon/store/database.h"
#include "tests/support/files.h"
#include "tests/support/penstock_disk.h"
#include "tests/support/sandbox.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::array two_steps{first_schema, "ALTER TABLE facts ADD COLUMN note TEXT DEFAULT 'migrated'"};

void add(Transaction &transaction, const std::string &key) {
    transaction.prepare("INSERT INTO facts (kind, key, value, time_us) VALUES (0, ?, '', 0)").run(key);
}

void commit(Database &database, const std::string &key) {
    Transaction transaction(database);
    add(transaction, key);
    transaction.commit();
}

std::string column(Database &database, const std::string &name = "key") {
    DatabaseReader reader(database);
    std::string all;
    for (Statement rows = reader.prepare("SELECT " + name + " FROM facts"); rows.next();) all += rows.text(0);
    return all;
}

class OnDisk : public testing::Test {
protected:
    void write_first_version() {
        Database database(file, std::span(two_steps).first(1));
        commit(database, "a");
    }

    lab::Sandbox sandbox;
    lab::StateDisk disk;
    const fs::path file = "/var/lib/penstock/odd ?#%41 folder/default.db";
};

enum class Left { nothing, folder, database, log, log_and_index };

class BadDisk : public OnDisk, public testing::WithParamInterface<std::tuple<bool, Left>> {
protected:
    void write_and_crash() {
        const auto crash = [&] {
            Database database(file, std::span(two_steps).first(1));
            commit(database, "a");
            std::raise(SIGKILL);
        };
        EXPECT_EXIT(crash(), testing::KilledBySignal(SIGKILL), "");
    }

    // Gives the keys that the database holds.
    std::string prepare() {
        const auto [is_full, left] = GetParam();
        if (left == Left::folder) fs::create_directories(file.parent_path());
        if (left == Left::database) write_first_version();
        if (left >= Left::log) write_and_crash();
        if (left == Left::log) fs::remove(file.string() + "-shm");
        is_full ? disk.fill() : disk.make_read_only();
        return left >= Left::database ? "a" : "";
    }
};

TEST_P(BadDisk, IsReadAndIsWrittenOnceItRecovers) {
    const std::string held = prepare();
    {
        Database database(file);
        EXPECT_EQ(column(database), held);
        EXPECT_THAT(database.save_failure(), HasSubstr(file.string()));
        EXPECT_THAT(database.save_failure(), testing::ContainsRegex("full|No space|[Rr]ead-only"));
        EXPECT_THROW(commit(database, "b"), DiskError);
        EXPECT_FALSE(database.write_or_defer([](Transaction &transaction) { add(transaction, "c"); }));
        database.check_disk();
        EXPECT_NE(database.save_failure(), "");
        EXPECT_EQ(column(database), held);

        {
            const DatabaseReader in_progress(database);
            disk.recover();
            database.check_disk();
        }
        EXPECT_EQ(database.save_failure(), "");
        commit(database, "d");
        EXPECT_EQ(column(database), held + "cd");
    }
    Database reopened(file);
    EXPECT_EQ(column(reopened), held + "cd");
}

TEST_P(BadDisk, IsMigratedInMemoryMeanwhile) {
    const std::string notes = prepare().empty() ? "" : "migrated";
    Database database(file, two_steps);
    EXPECT_EQ(column(database, "note"), notes);
    disk.recover();
    database.check_disk();
    EXPECT_EQ(column(database, "note"), notes);
    EXPECT_EQ(SqliteConnection(file).number("PRAGMA user_version"), 2);
}

INSTANTIATE_TEST_SUITE_P(Store, BadDisk,
                         testing::Combine(testing::Bool(), testing::Values(Left::nothing, Left::folder, Left::database,
                                                                           Left::log, Left::log_and_index)));

TEST_F(OnDisk, DamageIsRefusedOnABadDiskToo) {
    write_first_version();
    lab::write_file(file, lab::read_file(file).replace(4096, 4096, 4096, '\xa5'));
    const auto open = [&] { const Database database(file); };
    disk.fill();
    EXPECT_THAT(open, testing::ThrowsMessage<std::runtime_error>(HasSubstr("is damaged")));
    disk.make_read_only();
    EXPECT_THAT(open, testing::ThrowsMessage<std::runtime_error>(HasSubstr("is damaged")));
}

TEST_F(OnDisk, ADiskThatFillsIsNoticedBeforeAnyWrite) {
    Database database(file);
    disk.fill();
    database.check_disk();
    EXPECT_THAT(database.save_failure(), HasSubstr("full"));
}

TEST_F(OnDisk, AMigrationThatFailsLeavesTheStepsBeforeIt) {
    write_first_version();
    const std::array steps{two_steps[0], two_steps[1], "DELETE FROM facts; DROP TABLE absent"};
    EXPECT_THROW(Database(file, steps), std::runtime_error);
    Database database(file, two_steps);
    EXPECT_EQ(column(database, "key || note"), "amigrated");
}

} // namespace
} // namespace penstock
