// The bytes that we send to a client ourselves.
#pragma once

#include <string>
#include <string_view>

#include "daemon/decide/request_attributes.h"
#include "daemon/http/fields.h"
#include "penstock/bucket.h"

namespace penstock {

// The 429, 403 or 307 that the kernel would have sent.
std::string reply_for(const shared::policy &policy, const shared::verdict &verdict, const RequestAttributes &attributes,
                      shared::instant now);

void append_rate_headers(std::string &out, const shared::rate_headers &rate_headers);

// The enum header_style that has a header of this name, or 0.
unsigned rate_header_style(const Field &field);

// The last thing sent on a connection that is rejected: a 400, 408 or 431, a GOAWAY, or nothing.
std::string rejection_reply(shared::rejection reason, shared::instant now);

} // namespace penstock
