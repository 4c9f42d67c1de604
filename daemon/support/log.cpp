// The daemon's log, on stderr.
#include "daemon/support/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "daemon/support/printable.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

std::string line_of(std::string_view message) { return printable(abridged(message, 4096)); }

} // namespace

void log_info(std::string_view message) { spdlog::info(line_of(message)); }
void log_warning(std::string_view message) { spdlog::warn(line_of(message)); }
void log_error(std::string_view message) { spdlog::error(line_of(message)); }

void start_log() {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("penstockd"));
    spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
}

} // namespace penstock
