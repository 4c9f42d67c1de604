// Only the last of several quick changes is sent.
#include "client/settings_writer.h"

#include "tests/clients/scripted.h"

namespace penstock::lab {
namespace {

using Bodies = std::vector<std::string>;

class Settings : public ScriptedTest {
protected:
    void change(const std::string &setting, const std::string &value, const std::string &device = "/hall") {
        writer.change(setting, {.method = "PUT", .url = home_at.url(device), .body = value});
    }

    Bodies written() const {
        Bodies bodies;
        for (const Request &request : home->requests()) bodies.push_back(request.body);
        return bodies;
    }

    client::SettingsWriter writer{client, clock};
};

TEST_F(Settings, SendsAChangeOnceItHasBeenLeftAlone) {
    EXPECT_FALSE(writer.next_due());
    change("heat", "20");
    EXPECT_EQ(writer.next_due(), clock.now() + 1s);
    clock.sleep(999ms);
    EXPECT_TRUE(writer.send_due().empty());
    clock.sleep(1ms);
    EXPECT_EQ(writer.send_due().at(0).setting, "heat");
    EXPECT_EQ(written(), Bodies{"20"});
}

TEST_F(Settings, KeepsSettingsAndDevicesApartInTheOrderOfTheirLastChanges) {
    change("heat", "20");
    change("mode", "eco");
    change("heat", "18", "/porch");
    change("heat", "21");
    EXPECT_EQ(writer.flush().size(), 3u);
    EXPECT_EQ(written(), (Bodies{"eco", "18", "21"}));
}

TEST_F(Settings, DoesNotHoldASettingThatNeverRestsForEver) {
    for (int tick = 0; tick <= 60; ++tick) {
        change("heat", std::to_string(tick));
        writer.send_due();
        clock.sleep(500ms);
    }
    EXPECT_EQ(written(), Bodies{"60"});
}

TEST_F(Settings, KeepsAChangeThatCouldNotBeSent) {
    change("heat", "20");
    home.reset();
    EXPECT_THROW((void)writer.flush(), client::Unreachable);
    home.emplace(lab.server, home_at.port);
    EXPECT_EQ(writer.flush().size(), 1u);
}

TEST_F(Settings, DropsOnlyTheChangeThatMayHaveBeenApplied) {
    home->on_request([](const Request &request, Connection &connection) {
        request.body == "b" ? connection.close() : connection.send(response());
    });
    for (const char *name : {"a", "b", "c"}) change(name, name);
    EXPECT_THROW((void)writer.flush(), client::Interrupted);
    EXPECT_EQ(writer.flush().size(), 2u);
    EXPECT_EQ(written(), (Bodies{"a", "b", "c"}));
}

} // namespace
} // namespace penstock::lab
