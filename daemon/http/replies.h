// The bytes that we send to a client ourselves.
#pragma once

#include <string>
#include <string_view>

#include "daemon/http/fields.h"
#include "daemon/http/inquiry.h"

namespace penstock {

// The 429, 403 or 307 that the kernel would have sent.
std::string reply_for(const shared::policy &policy, const shared::verdict &verdict, const Inquiry &inquiry);

void append_stamp(std::string &out, const shared::stamp &stamp);

// Whether a header of the app's gives way to this stamp.
bool is_replaced_by(const shared::stamp &stamp, const Field &field);

// Each of these is the last thing sent on its connection.
std::string bad_request_reply();
std::string request_timeout_reply();
std::string head_too_large_reply();
std::string http1_required_frames();

} // namespace penstock
