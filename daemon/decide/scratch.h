// A buffer for the text functions that are shared with the kernel.
#pragma once

#include <string_view>

#include "penstock/text.h"

namespace penstock {

// Holds as much of `content` as fits, until this thread's next call. It is too large to clear for each use.
inline shared::text &scratch_text(std::string_view content = {}) {
    thread_local shared::text text;
    text.length = content.copy(text.bytes, shared::TEXT_MAX);
    return text;
}

} // namespace penstock
