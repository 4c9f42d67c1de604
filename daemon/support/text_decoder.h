// Turns text as editors and PowerShell save it into UTF-8.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace penstock {

// Text that begins with the byte order mark of UTF-16 is converted, and any other passes as it is. What is not valid
// UTF-16 becomes a byte that is not valid UTF-8, so that its reader refuses it.
class TextDecoder {
public:
    // The text may be cut into pieces anywhere.
    std::string decode(std::string_view bytes);
    std::string finish();

private:
    std::string pending_;
    bool has_begun_ = false;
    std::shared_ptr<void> converter_; // an iconv_t, for UTF-16
};

} // namespace penstock
