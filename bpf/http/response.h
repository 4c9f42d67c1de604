// Inspects a segment with new bytes from the app, before the flow is locked: scans it, and prepares the rate headers.
#pragma once

#include "bpf/http/rate_headers.h"
#include "bpf/http/response_scan.h"

struct response_inspection {
    enum scan_result scan_result;
    enum unmetered no_daemon;  // if the daemon is needed: why it cannot take the segment, or UNMETERED_NO
    __u32 rate_headers_length; // 0 if none are to be inserted
};

// Whether the payload begins with a TLS handshake or alert, the only records that a server can open with.
GLOBAL_FUNC int begins_tls_record(struct __sk_buff *skb, const struct workspace *w) {
    __u8 first[2] = {};
    if (w && w->packet.length >= sizeof(first)) bpf_skb_load_bytes(skb, payload_at(&w->packet), first, sizeof(first));
    return (first[0] == 0x16 || first[0] == 0x15) && first[1] == 3;
}

INLINE void inspect_response(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                             const struct flow_record *record, struct response_inspection *inspection) {
    const struct packet *p = &w->packet;
    const struct flow_tracking *s = &record->tracking;
    struct response_scan *scan = &w->scan;
    inspection->scan_result = scan_response(skb, w);

    w->snapshot.record.rate_headers = record->rate_headers;
    // The app's own 429 describes a limit of its own, which the client must heed in place of ours.
    bool is_own_refusal = scan->status && keeps_own_rate_headers(&w->response_head);
    __u8 styles = is_enforcing(settings) && scan->status && !is_own_refusal ? record->rate_headers.styles : 0;
    if (s->state == FLOW_AWAITING_TLS) scan->is_tls = begins_tls_record(skb, w);
    // The kernel cannot remove the app's own rate headers, or rebuild a retransmission with too much before ours.
    bool cannot_insert = (w->response_head.styles & styles) ||
                         p->seq + scan->fields_at - (s->client.acked - s->app_seq_offset) > BEFORE_RATE_HEADERS_MAX;
    if (inspection->scan_result == SCAN_NEEDS_DAEMON || (styles && cannot_insert)) {
        inspection->no_daemon = why_no_daemon(settings);
        // With no daemon to replace the app's own headers, they pass as they are.
        if (!inspection->no_daemon) inspection->scan_result = SCAN_NEEDS_DAEMON;
    } else if (inspection->scan_result == SCAN_AFTER_GAP && settings->observing) {
        *inspection = (struct response_inspection){.scan_result = SCAN_NEEDS_DAEMON, .no_daemon = UNMETERED_OBSERVED};
    } else if (styles) {
        write_start_with_rate_headers(w, scan->fields_at);
        inspection->rate_headers_length = w->out.payload.length - scan->fields_at;
    }
}
