// A request that was refused, flagged, dropped, denied or rejected.
#include "daemon/telemetry/event.h"

#include <cstring>

#include "daemon/policy/addresses.h"
#include "daemon/policy/names.h"
#include "daemon/support/printable.h"
#include "daemon/support/unix_time.h"
#include "daemon/telemetry/labels.h"

namespace penstock {
namespace {

std::string text_of(const char *field, std::size_t size) { return printable({field, strnlen(field, size)}); }

} // namespace

Event decode_event(const shared::event &raw, std::int64_t wall_offset_us) {
    Event event{.time_us = unix_us({raw.time_us, wall_offset_us}),
                .limit = text_of(raw.limit, sizeof(raw.limit)),
                .key = text_of(raw.key, sizeof(raw.key)),
                .address = address_text(raw.client),
                .path = text_of(raw.path, shared::smaller(raw.path_length, sizeof(raw.path))),
                .wait = shared::whole_seconds(raw.wait_us),
                .observed = raw.observed,
                .count = raw.count};
    if (raw.rejection) {
        event.result = "rejected";
        event.reason = rejection_name(raw.rejection);
    } else {
        event.result = event.limit.empty() ? "denied" : result_name(raw.result);
        event.method = method_name(raw.method);
    }
    event.by_address = raw.kind == shared::KEY_ADDRESS || raw.kind == shared::KEY_ADDRESS_OVERFLOW;
    return event;
}

} // namespace penstock
