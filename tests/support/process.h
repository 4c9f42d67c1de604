// A child process with its input and output. Host::start() and Host::run() make them.
#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/support/system.h"
#include "tests/support/wait.h"

namespace penstock::lab {

// A program and its arguments. To set variables, begin with {"env", "NAME=value", ...}.
using Arguments = std::vector<std::string>;

struct Outcome {
    int status = 0; // 128 + the signal, if one ended the process
    std::string out, err;
};

std::ostream &operator<<(std::ostream &stream, const Outcome &outcome);

class Process {
public:
    // `prepare` runs in the child just before the program does.
    explicit Process(const Arguments &arguments, const std::function<void()> &prepare = {});
    Process(Process &&) noexcept = default;
    ~Process(); // kills it

    int pid() const { return pid_; }
    bool running();
    void signal(int number);

    // Standard input stays open until close_input() or finish().
    void write(std::string_view input);
    void close_input();

    // All that it has printed so far.
    std::string out() const;
    std::string err() const;

    // Waits until either stream holds `text`. Throws if the process ends first.
    void wait_for_output(const std::string &text);

    // Closes its input and waits for it to end. Throws if that takes longer than `limit`.
    Outcome finish(Duration limit = patience());

    // Sends SIGTERM, then finish().
    Outcome stop();

private:
    bool ends_within(Duration limit);

    std::string name_;
    int pid_ = 0;
    Descriptor handle_, input_, out_, err_;
    std::optional<int> status_;
};

} // namespace penstock::lab
