// The version of both programs.
#pragma once

namespace penstock {

constexpr const char *version = "0.2.0";

} // namespace penstock
