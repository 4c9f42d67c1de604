// The daemon's log, on stderr.
#include "daemon/support/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "daemon/support/printable.h"

namespace penstock {

void log_info(std::string_view message) { spdlog::info(printable(message)); }
void log_warning(std::string_view message) { spdlog::warn(printable(message)); }
void log_error(std::string_view message) { spdlog::error(printable(message)); }

void start_log() {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("penstockd"));
    spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
}

} // namespace penstock
