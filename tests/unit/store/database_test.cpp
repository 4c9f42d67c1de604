// The database file: what it keeps, what concurrent readers see, and which files it refuses to open.
#include "daemon/store/database.h"

#include <gtest/gtest.h>

#include <csignal>

#include "daemon/state/runtime_settings.h"
#include "daemon/support/system.h"
#include "tests/support/files.h"
#include "tests/support/wait.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;

class Store : public testing::Test {
protected:
    void TearDown() override { fs::remove_all(folder); }

    static void add(Transaction &transaction, const std::string &key, const std::string &value = "") {
        transaction.prepare("INSERT INTO facts VALUES (0, ?, ?, 0)").run(key, value);
    }

    static void commit(Database &database, const std::string &key, const std::string &value = "") {
        Transaction transaction(database);
        add(transaction, key, value);
        transaction.commit();
    }

    static std::int64_t rows(Database &database) {
        DatabaseReader reader(database);
        Statement count = reader.prepare("SELECT count(*) FROM facts");
        count.next();
        return count.integer(0);
    }

    std::string filled_file() {
        {
            Database database(file);
            commit(database, "long", std::string(100'000, 'x'));
        }
        return lab::read_file(file);
    }

    void expect_refused_and_untouched(const std::string &cause) {
        const std::string before = lab::read_file(file);
        try {
            const Database database(file);
            ADD_FAILURE() << "it was accepted";
        } catch (const std::runtime_error &refusal) {
            const std::string text = refusal.what();
            EXPECT_NE(text.find(file.string()), std::string::npos) << text;
            EXPECT_NE(text.find(cause), std::string::npos) << text;
        }
        EXPECT_TRUE(lab::read_file(file) == before);
    }

    const fs::path folder = fs::temp_directory_path() / ("penstock-store-" + std::to_string(::getpid()));
    const fs::path file = folder / "default.db";
};

TEST_F(Store, OnlyItsOwnerCanReadIt) {
    Database database(file);
    commit(database, "a");
    EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
    for (const auto &entry : fs::directory_iterator(folder)) {
        EXPECT_EQ(entry.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << entry;
    }
}

TEST_F(Store, ValuesComeBackAsTheyWentIn) {
    Database database(file);
    DatabaseReader reader(database);
    const std::string odd("'; DROP TABLE facts; \0\xff", 23);
    Statement row = reader.prepare("SELECT ?, ?, ?, ?");
    ASSERT_TRUE(row.bind(odd, std::string_view(), INT64_MIN, std::optional<int>()).next());
    EXPECT_EQ(row.text(0), odd);
    EXPECT_FALSE(row.is_null(1));
    EXPECT_EQ(row.integer(2), INT64_MIN);
    EXPECT_TRUE(row.is_null(3));
}

TEST_F(Store, ReadersNeitherWaitForAWriterNorSeeItsUnfinishedWork) {
    Database database(file);
    {
        Transaction abandoned(database);
        add(abandoned, "a");
        EXPECT_EQ(rows(database), 0);
    }
    commit(database, "b");
    EXPECT_EQ(rows(database), 1);
}

TEST_F(Store, ManyThreadsWriteAndRead) {
    Database database(file);
    lab::in_parallel(8, [&](int thread) {
        for (int i = 1; i <= 10; i++) {
            commit(database, std::to_string(thread * 100 + i));
            EXPECT_GE(rows(database), i);
        }
    });
    EXPECT_EQ(rows(database), 80);
}

TEST_F(Store, AKillLosesNothingThatWasCommitted) {
    const auto write_and_die = [&] {
        Database database(file);
        commit(database, "kept");
        Transaction unfinished(database);
        add(unfinished, "lost", std::string(5'000'000, 'x')); // more than the cache holds
        std::raise(SIGKILL);
    };
    EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
    Database database(file);
    EXPECT_EQ(rows(database), 1);
}

TEST_F(Store, RefusesAFileThatIsNoDatabase) {
    filled_file();
    lab::write_file(file, std::string(8192, '?'));
    expect_refused_and_untouched("is damaged");
}

TEST_F(Store, RefusesAFileThatIsCutShort) {
    const std::string whole = filled_file();
    for (const std::size_t length : {whole.size() / 2, std::size_t{50}, std::size_t{1}}) {
        lab::write_file(file, whole.substr(0, length));
        expect_refused_and_untouched("is damaged");
    }
}

TEST_F(Store, RefusesAFileWithAPageOverwritten) {
    lab::write_file(file, filled_file().replace(4096, 4096, 4096, '\xa5'));
    expect_refused_and_untouched("is damaged");
}

TEST_F(Store, RefusesANewerSchema) {
    filled_file();
    SqliteConnection(file).execute("PRAGMA user_version = 1000");
    expect_refused_and_untouched("schema version 1000");
}

TEST_F(Store, RefusesAnotherProgramsDatabase) {
    filled_file();
    lab::write_file(file, "");
    SqliteConnection(file).execute("CREATE TABLE orders (id)");
    expect_refused_and_untouched("is not Penstock's");
}

class RuntimeSettingsTest : public Store {
protected:
    RuntimeSettingsTest() {
        for (const SettingKind kind : {SettingKind::plan, SettingKind::reset}) {
            runtime_settings.observe(kind,
                                     [this](std::span<const RuntimeSetting> changed) { note(enforced, changed); });
        }
        runtime_settings.listen([this](std::span<const RuntimeSetting> changed) { note(heard, changed); });
    }

    static void note(std::string &notes, std::span<const RuntimeSetting> changed) {
        for (const RuntimeSetting &setting : changed) notes += setting.key + "=" + setting.value.value_or("none") + " ";
    }

    std::string stored(SettingKind kind) {
        std::string notes;
        runtime_settings.for_each(kind, [&](const RuntimeSetting &setting) { note(notes, {{setting}}); });
        return notes;
    }

    Database database{file};
    RuntimeSettings runtime_settings{database};
    std::string enforced, heard;
};

TEST_F(RuntimeSettingsTest, TheListenerGetsOnlyThoseAnnouncedOnThisHost) {
    runtime_settings.announce({{{SettingKind::plan, "a", "gold"}, {SettingKind::plan, "b", "gold"}}});
    runtime_settings.apply(
        {{{SettingKind::plan, "a", std::nullopt}, {SettingKind::reset, "k", ""}, {SettingKind::plan, "b", "tin"}}});
    EXPECT_EQ(heard, "a=gold b=gold ");
    EXPECT_EQ(enforced, "a=gold b=gold a=none k= b=tin ");
    EXPECT_EQ(stored(SettingKind::plan), "b=tin ");
    EXPECT_EQ(stored(SettingKind::reset), "");
}

TEST_F(RuntimeSettingsTest, ThoseWithATimeExpire) {
    runtime_settings.apply(
        {{{SettingKind::plan, "a", "1", 10}, {SettingKind::plan, "b", "1", 11}, {SettingKind::plan, "c", "1"}}});
    runtime_settings.expire(SettingKind::plan, 10);
    EXPECT_EQ(stored(SettingKind::plan), "b=1 c=1 ");
    EXPECT_EQ(heard, "");
}

} // namespace
} // namespace penstock
