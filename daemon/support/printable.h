// Makes users' text safe for logs and terminals.
#pragma once

#include <string>
#include <string_view>

namespace penstock {

// `text` with \xNN in place of each byte of a control character, of a mark that reorders or breaks a line, and of
// anything that is not UTF-8. Applying it twice changes nothing more.
std::string printable(std::string_view text);

} // namespace penstock
