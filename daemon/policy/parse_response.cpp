// Reads [response].
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "daemon/policy/sections.h"
#include "daemon/policy/url.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

shared::placeholder placeholder_named(const std::string &name, const TomlValue &where) {
    if (name == "uuid") return shared::PLACEHOLDER_UUID;
    if (name == "retry_after") return shared::PLACEHOLDER_RETRY_AFTER;
    if (name == "limit") return shared::PLACEHOLDER_LIMIT;
    where.fail("body has the unknown placeholder {" + name + "}; use {uuid}, {retry_after} or {limit}");
}

std::vector<BodyPart> read_body(const TomlValue &value) {
    const std::string text = value.any_text();
    if (text.size() > shared::BODY_MAX) {
        value.fail(fmt::format("body has {} bytes; use at most {}", text.size(), +shared::BODY_MAX));
    }
    std::vector<BodyPart> parts(1);
    for (std::size_t at = 0; at < text.size(); at++) {
        const std::size_t end = text.find('}', at);
        const auto name = end == std::string::npos ? std::nullopt : capture_name(text.substr(at, end + 1 - at));
        if (name) {
            parts.back().then = placeholder_named(*name, value);
            parts.emplace_back();
            at = end;
        } else {
            parts.back().literal += text[at];
        }
    }
    if (parts.size() > shared::BODY_PARTS_MAX) {
        value.fail(
            fmt::format("body has {} placeholders; use at most {}", parts.size() - 1, shared::BODY_PARTS_MAX - 1));
    }
    return parts;
}

bool is_json(const std::vector<BodyPart> &body) {
    std::string sample;
    for (const BodyPart &part : body) {
        sample += part.literal;
        if (part.then != shared::PLACEHOLDER_NONE) sample += part.then == shared::PLACEHOLDER_RETRY_AFTER ? "1" : "a";
    }
    return nlohmann::json::accept(sample);
}

void read_origins(const TomlValue &value, ResponsePolicy &response) {
    response.any_origin = false;
    for (const TomlValue &item : value.list(shared::ORIGINS_MAX)) {
        if (item.text() == "*") {
            response.any_origin = true;
            continue;
        }
        PolicyUrl url = read_origin(item);
        if (std::ranges::any_of(url.host, [](unsigned char byte) { return byte > '~'; })) {
            item.fail("browsers send " + in_quotes(url.host) + " in Punycode; write its xn-- form");
        }
        if (url.is_http() && url.port == url.usual_port()) url.port.reset(); // as a browser spells it
        response.cors_origins.push_back(url.origin());
    }
}

} // namespace

void read_response(const TomlValue &section, Policy &policy) {
    const TomlTable table = section.table({"body", "headers", "cors_origins"});
    ResponsePolicy &response = policy.response;
    if (const auto body = table.find("body")) {
        response.body = read_body(*body);
        response.body_is_json = is_json(response.body);
        if (!response.body_is_json && response.body.front().literal.starts_with('{')) {
            policy.warnings.push_back(
                body->warning("body is not valid JSON, so it is sent as text/plain; check its quotes and commas"));
        }
    }
    if (const auto headers = table.find("headers")) {
        response.header_styles = 0;
        for (const TomlValue &item : headers->list()) {
            const bool is_ietf = item.one_of({"x-ratelimit", "ietf"}) == "ietf";
            response.header_styles |= is_ietf ? shared::STYLE_IETF : shared::STYLE_X_RATELIMIT;
        }
    }
    if (const auto origins = table.find("cors_origins")) read_origins(*origins, response);
}

} // namespace penstock
