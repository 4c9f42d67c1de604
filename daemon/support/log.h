// The daemon's log, on stderr. Each message is made printable, so it may hold users' text.
#pragma once

#include <string_view>

namespace penstock {

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

// Sends spdlog's default logger to stderr.
void start_log();

} // namespace penstock
