// The whole terminal, through ncurses.
#include "tools/penstock/screen.h"

#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <stdexcept>

#define NCURSES_NOMACROS
#include <curses.h>

namespace penstock {

Screen::Screen() {
    std::setlocale(LC_CTYPE, "");
    terminal_ = newterm(nullptr, stdout, stdin);
    if (!terminal_) throw std::runtime_error("this terminal is not known; set TERM, for example to xterm");
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
}

Screen::~Screen() {
    endwin();
    delscreen(terminal_);
}

int Screen::rows() const { return LINES; }

int Screen::columns() const { return COLS; }

void Screen::draw(const std::vector<std::string> &lines, std::size_t heading) {
    // A line that is too long runs into the next, so each is cleared just before it is drawn.
    for (int row = 0; row < rows(); row++) {
        move(row, 0);
        clrtoeol();
        const auto index = static_cast<std::size_t>(row);
        attrset(index == heading ? A_REVERSE : A_NORMAL);
        if (index < lines.size()) addstr(lines[index].c_str());
    }
    refresh();
}

bool Screen::pause(std::chrono::milliseconds duration) {
    using Clock = std::chrono::steady_clock;
    for (const auto end = Clock::now() + duration; Clock::now() < end;) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now());
        timeout(std::max(static_cast<int>(left.count()), 0));
        const int key = getch();
        if (key == KEY_RESIZE) break;
        // isatty() fails once the terminal has hung up.
        if (key == 'q' || key == 'Q' || (key == ERR && !isatty(STDIN_FILENO))) return false;
    }
    return true;
}

} // namespace penstock
