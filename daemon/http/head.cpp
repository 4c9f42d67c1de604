// An HTTP/1 request head (the request line and the header fields) that is known to be well formed.
#include "daemon/http/head.h"

#include "daemon/http/fields.h"
#include "daemon/http/head_reader.h"

namespace penstock {

std::string_view Head::target() const {
    size_t start = bytes.find(' ') + 1;
    return std::string_view(bytes).substr(start, bytes.find(' ', start) - start);
}

std::string_view Head::field_lines() const { return after_first_line(bytes); }

bool Head::is_connect() const { return bytes.starts_with("CONNECT "); }

std::string Head::without_http2_offer() const {
    std::string_view lines = field_lines();
    std::string text = bytes.substr(0, bytes.size() - lines.size());
    while (auto field = take_field(lines)) {
        if (!field->is("upgrade")) {
            text += field->line;
            continue;
        }
        std::string others;
        for (std::string_view offers = field->value; !offers.empty();) {
            std::string_view protocol = take_element(offers);
            if (!protocol.empty() && !is_http2_protocol(protocol))
                others.append(others.empty() ? "" : ", ") += protocol;
        }
        if (!others.empty()) text.append(field->name).append(": ").append(others).append("\r\n");
    }
    return text.append(lines);
}

std::optional<Head> parse_head(std::string_view bytes) {
    HeadReader reader;
    reader.take(bytes);
    if (reader.state() != HeadReader::State::whole) return std::nullopt;
    return std::move(reader.head());
}

} // namespace penstock
