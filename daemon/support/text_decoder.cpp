// Turns text as editors and PowerShell save it into UTF-8.
#include "daemon/support/text_decoder.h"

#include <iconv.h>

#include <cstdint>

#include "daemon/support/system.h"

namespace penstock {
namespace {

constexpr std::size_t unit_size = 2;
constexpr char invalid_byte = '\xff';

} // namespace

std::string TextDecoder::decode(std::string_view bytes) {
    pending_ += bytes;
    if (!has_begun_) {
        if (pending_.size() < unit_size) return {};
        has_begun_ = true;
        if (pending_.starts_with("\xff\xfe") || pending_.starts_with("\xfe\xff")) {
            iconv_t opened = ::iconv_open("UTF-8", "UTF-16");
            if (reinterpret_cast<std::intptr_t>(opened) == -1) checked(-1, "cannot read UTF-16; save it as UTF-8");
            converter_.reset(opened, ::iconv_close);
        }
    }
    if (!converter_) return std::exchange(pending_, {});

    std::string text(2 * pending_.size(), '\0');
    char *from = pending_.data();
    char *to = text.data();
    std::size_t unread = pending_.size();
    std::size_t space_left = text.size();
    while (::iconv(converter_.get(), &from, &unread, &to, &space_left) == static_cast<std::size_t>(-1) &&
           errno == EILSEQ) {
        from += unit_size;
        unread -= unit_size;
        *to++ = invalid_byte;
        space_left--;
    }
    pending_.erase(0, pending_.size() - unread);
    text.resize(text.size() - space_left);
    return text;
}

std::string TextDecoder::finish() {
    if (converter_ && !pending_.empty()) pending_ = invalid_byte;
    return std::exchange(pending_, {});
}

} // namespace penstock
