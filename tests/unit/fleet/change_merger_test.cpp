// Another host's change arrives while a command on this host is changing the same thing.
#include "daemon/fleet/change_merger.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <future>

#include "daemon/store/database.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using Values = std::vector<std::string>;

constexpr std::int64_t local_version = 500;

class ChangeMergerTest : public testing::Test {
protected:
    ChangeMergerTest() {
        runtime_settings.observe(SettingKind::plan,
                                 [this](std::span<const RuntimeSetting> news) { enforce(*news.front().value); });
        runtime_settings.listen(
            [this](std::span<const RuntimeSetting> news) { merger.record_local(news, local_version, 0); });
        tokens.listen([this](std::span<const Registration> news, RegisteredTokens::Origin origin) {
            enforce(news.front().org);
            if (origin == RegisteredTokens::Origin::this_host) merger.record_local(news, local_version);
        });
    }

    ~ChangeMergerTest() override { std::filesystem::remove_all(folder); }

    // The remote change arrives when the local one is in force and not yet in the journal. The pause lets it get as
    // far as it can. If it gets less far, the race is missed and the result must be the same.
    void enforce(const std::string &value) {
        if (in_force.empty() || in_force.back() != value) in_force.push_back(value);
        if (std::exchange(has_arrived, true)) return;
        merging = std::async(std::launch::async, [this] { merger.merge_remote({remote}, 0); });
        merging.wait_for(200ms);
    }

    Values race_for_plan(std::int64_t remote_version) {
        remote = {static_cast<int>(SettingKind::plan), "acme", "remote", 0, remote_version};
        const RuntimeSetting local{SettingKind::plan, "acme", "local"};
        runtime_settings.announce({&local, 1});
        merging.get();
        return in_force;
    }

    const std::filesystem::path folder = testing::TempDir() + "penstock-merger-" + std::to_string(getpid());
    Database database{folder / "test.db"};
    RuntimeSettings runtime_settings{database};
    RegisteredTokens tokens{database};
    ChangeMerger merger{database, runtime_settings, tokens};
    Change remote;
    Values in_force;
    bool has_arrived = false;
    std::future<void> merging;
};

TEST_F(ChangeMergerTest, AnEarlierChangeIsNeverInForce) { EXPECT_EQ(race_for_plan(400), Values{"local"}); }

TEST_F(ChangeMergerTest, ALaterChangeHolds) { EXPECT_EQ(race_for_plan(600), (Values{"local", "remote"})); }

TEST_F(ChangeMergerTest, AnEarlierRegistrationIsNeverInForce) {
    const Registration local{{}, "local"};
    remote = {token_kind, std::string(local.digest.size(), '\0'), "remote", 0, 400};
    tokens.apply({&local, 1}, RegisteredTokens::Origin::this_host);
    merging.get();
    EXPECT_EQ(in_force, Values{"local"});
}

} // namespace
} // namespace penstock
