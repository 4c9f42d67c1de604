// Holds changes to settings for a moment, and sends only the last of several quick ones.
#pragma once

#include "client/client.h"

#include <optional>
#include <string>
#include <vector>

namespace penstock::client {

struct Hold {
    Duration quiet = std::chrono::seconds(1);    // a setting is sent once it has been left alone this long
    Duration longest = std::chrono::seconds(30); // or this long after its first unsent change
};

// It has no thread: call send_due() from the program's loop, and flush() before the end.
class SettingsWriter {
public:
    struct Sent {
        std::string setting;
        Response response;
    };

    SettingsWriter(Client &client, Clock &clock, Hold hold = {});

    // Replaces any unsent change with the same setting and URL. The name tells apart settings that share a URL.
    void change(const std::string &setting, Request request);

    // When send_due() will next have something to send.
    std::optional<Instant> next_due() const;

    // These send in the order of the last changes, and pass on Client::call's exceptions. The change that failed stays
    // if it is Unreachable and is otherwise dropped, since it may have been applied. Later changes stay, and the
    // responses to earlier ones are returned by the next call.
    std::vector<Sent> send_due();
    [[nodiscard]] std::vector<Sent> flush();

private:
    struct Change {
        std::string setting;
        Request request;
        Instant first_made;
        Instant due;
    };

    std::vector<Sent> send_due_by(Instant time);

    Client &client_;
    Clock &clock_;
    Hold hold_;
    std::vector<Change> unsent_;
    std::vector<Sent> unreported_;
};

} // namespace penstock::client
