// The journal of changes, on a real database.
#include "daemon/fleet/journal.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "daemon/store/database.h"

namespace penstock {
namespace {

class JournalTest : public testing::Test {
protected:
    ~JournalTest() override { std::filesystem::remove_all(folder); }

    Change entry(const Change &change) const { return journal.look_up({&change, 1}).front(); }

    void execute(const std::string &sql) {
        Transaction transaction(database);
        transaction.prepare(sql).run();
        transaction.commit();
    }

    const std::filesystem::path folder = testing::TempDir() + "penstock-journal-" + std::to_string(getpid());
    Database database{folder / "test.db"};
    Journal journal{database};
    const Change gold{.kind = 2, .key = "acme", .value = "gold", .version = 500};
};

TEST_F(JournalTest, ALaterCommandWinsThoughTheClockWentBack) {
    journal.record({&gold, 1});
    const Change removal{.kind = 2, .key = "acme", .version = 100};
    journal.record({&removal, 1});
    EXPECT_EQ(entry(gold), (Change{.kind = 2, .key = "acme", .version = 501}));
}

TEST_F(JournalTest, AChangeMadeWhileAnotherIsBeingSentStaysUnsent) {
    journal.record({&gold, 1});
    const std::vector<Change> sending = journal.unsent(10);
    journal.record({&gold, 1});
    journal.mark_sent(sending);
    ASSERT_EQ(journal.unsent(10).size(), 1U);
    journal.mark_sent(journal.unsent(10));
    EXPECT_TRUE(journal.unsent(10).empty());
}

TEST_F(JournalTest, AcceptsOnlyWhatIsNoOlderAndReportsARace) {
    const Change older{.kind = 2, .key = "acme", .value = "tin", .version = 400};
    const Change before = entry(gold);
    journal.record({&gold, 1});
    EXPECT_EQ(journal.accept({&older, 1}, {&before, 1}).size(), 1U);
    EXPECT_TRUE(journal.accept({&older, 1}, {&gold, 1}).empty());
    EXPECT_EQ(entry(gold), gold);
}

TEST_F(JournalTest, ANewEpochSendsEverythingAgain) {
    journal.save_cursor({7, "12-0"});
    journal.record({&gold, 1});
    journal.mark_sent(journal.unsent(10));
    EXPECT_EQ(journal.cursor_in(7).entry, "12-0");
    EXPECT_TRUE(journal.unsent(10).empty());
    EXPECT_EQ(journal.cursor_in(8).entry, "0");
    EXPECT_EQ(journal.unsent(10), std::vector{gold});
}

TEST_F(JournalTest, CatchesUpWithWhatWasDoneOutsideTheFleet) {
    journal.record({&gold, 1});
    execute("INSERT INTO facts VALUES (3, 'lamp', '5', 1000)");
    execute("INSERT INTO tokens VALUES (x'00ff', 'globex')");
    journal.catch_up(20);
    const std::vector<Change> expected{{.kind = 2, .key = "acme", .version = 501},
                                       {3, "lamp", "5", 1020, 1},
                                       {token_kind, std::string("\0\xff", 2), "globex", 0, 1}};
    EXPECT_EQ(journal.unsent(10), expected);

    journal.mark_sent(expected);
    journal.catch_up(20);
    EXPECT_TRUE(journal.unsent(10).empty());
}

TEST_F(JournalTest, ForgetsARemovalOnlyWhenItIsOldAndSent) {
    const Change removal{.kind = 2, .key = "acme", .version = 100};
    journal.record({&removal, 1});
    journal.prune_removals(2 * removal_memory_us);
    journal.mark_sent({&removal, 1});
    journal.prune_removals(removal_memory_us);
    EXPECT_EQ(entry(removal), removal);
    journal.prune_removals(2 * removal_memory_us);
    EXPECT_EQ(entry(removal).version, 0);
}

} // namespace
} // namespace penstock
