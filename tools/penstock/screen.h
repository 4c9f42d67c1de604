// The whole terminal, for a table that is drawn again and again.
#pragma once

#include <chrono>
#include <string>
#include <vector>

struct screen;

namespace penstock {

// Restores the terminal when it is destroyed, and on Ctrl-C.
class Screen {
public:
    Screen();
    Screen(const Screen &) = delete;
    ~Screen();

    int rows() const;
    int columns() const;

    // Cuts off what does not fit. The line at index `heading` stands out.
    void draw(const std::vector<std::string> &lines, std::size_t heading);

    // Waits that long, or until the terminal changes size. False if the user has pressed q.
    bool pause(std::chrono::milliseconds duration);

private:
    ::screen *terminal_;
};

} // namespace penstock
