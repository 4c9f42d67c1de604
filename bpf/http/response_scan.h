// Scans one of the app's segments for where responses begin and end, without the flow's lock. The result is in w->scan.
#pragma once

#include "bpf/tcp/sequence.h"
#include "bpf/tcp/workspace.h"
#include "penstock/chunks.h"

enum scan_result {
    SCAN_DONE,
    SCAN_AFTER_GAP,    // an earlier segment was lost before this hook, so this one cannot be interpreted yet
    SCAN_NEEDS_DAEMON, // a response head is incomplete or unusual
};

enum {
    INTERIM_HEADS_MAX = 4,
    USUAL_HEAD_MAX = 768,
    // The app can resend all its unacknowledged bytes in one packet, and they must fit a text with the rate headers.
    BEFORE_RATE_HEADERS_MAX = TEXT_MAX - RATE_HEADERS_MAX - 2 * SLACK,
    CHUNK_BYTES_MAX = 1 << 20
};

// Moves the cursor past the response head that it is at. Returns false if that head is incomplete or unusual.
INLINE bool scan_head(struct workspace *w) {
    struct response_scan *scan = &w->scan;
    const struct response_head *head = &w->response_head;
    if (!read_response_head(&w->response_head, &w->in, scan->cursor)) return false;
    scan->cursor = head->end;
    if (is_interim(head)) return true;
    scan->status = head->status;
    scan->fields_at = head->fields_at;
    begin_body(&scan->framing, head);
    return true;
}

GLOBAL_FUNC int scan_further_head(struct workspace *w) { return w && scan_head(w); }

// Reads up to `most` bytes of the payload into w->in. Returns true for success.
INLINE bool load_heads(struct __sk_buff *skb, struct workspace *w, __u32 most) {
    w->context.bytes_to_wipe = smaller(w->packet.length, most);
    return load_payload(skb, &w->packet, &w->in, w->context.bytes_to_wipe);
}

// Returns whether the cursor got past a final head, or past 1xx heads to the segment's end.
INLINE bool scan_heads(struct __sk_buff *skb, struct workspace *w) {
    const struct response_scan *scan = &w->scan;
    // A small packet is read whole, since it will be rewritten. Of a big one only the head is needed, and most are
    // short.
    if (!load_heads(skb, w, w->packet.length < TEXT_MAX ? TEXT_MAX - SLACK : USUAL_HEAD_MAX)) return false;
    if (scan_head(w) && scan->status) return true;

    if (w->packet.length >= TEXT_MAX && !load_heads(skb, w, TEXT_MAX - SLACK)) return false;
    for (int i = 0; i < INTERIM_HEADS_MAX && !scan->status && scan->cursor < w->packet.length; i++) {
        if (!scan_further_head(w)) return false;
    }
    return scan->status || scan->cursor == w->packet.length;
}

// Skips any chunk data, and reads one byte of the chunk framing. Returns whether the scan should stop.
GLOBAL_FUNC int scan_to_next_chunk_byte(struct __sk_buff *skb, struct workspace *w) {
    if (!w) return true;
    struct response_scan *scan = &w->scan;
    scan->cursor += skip_body(&scan->framing, w->packet.length - scan->cursor);
    if (scan->cursor >= w->packet.length || scan->framing.phase != PHASE_CHUNKED) return true;
    __u8 byte = *text_at(&w->in, scan->cursor);
    if (scan->cursor >= w->in.length) bpf_skb_load_bytes(skb, payload_at(&w->packet) + scan->cursor, &byte, 1);
    scan->cursor++;
    follow_chunk_byte(&scan->framing, byte);
    return false;
}

struct chunk_scan {
    struct __sk_buff *skb;
    struct workspace *w;
};

static long scan_chunks_callback(__u32 turn, struct chunk_scan *chunk_scan) {
    return (long)within(scan_to_next_chunk_byte(chunk_scan->skb, chunk_scan->w), 2);
}

// For a segment with new bytes or a new FIN. w->scan must start with the flow's framing and app.next.
INLINE enum scan_result scan_response(struct __sk_buff *skb, struct workspace *w) {
    const struct packet *p = &w->packet;
    struct response_scan *scan = &w->scan;
    w->in.length = 0;
    if (after(p->seq, scan->from)) {
        __u32 missed = p->seq - scan->from;
        if (scan->framing.phase != PHASE_IDLE && skip_body(&scan->framing, missed) != missed) return SCAN_AFTER_GAP;
    } else {
        scan->cursor = scan->from - p->seq;
    }
    if (scan->cursor >= p->length) return SCAN_DONE;

    if (scan->framing.phase == PHASE_HEAD && !scan_heads(skb, w)) return SCAN_NEEDS_DAEMON;
    scan->cursor += skip_body(&scan->framing, p->length - scan->cursor);
    if (scan->framing.phase == PHASE_CHUNKED && scan->cursor < p->length) {
        struct chunk_scan chunk_scan = {skb, w};
        bpf_loop(CHUNK_BYTES_MAX, scan_chunks_callback, &chunk_scan, 0);
    }
    bool has_broken = scan->framing.phase == PHASE_BROKEN && scan->phase_before != PHASE_BROKEN;
    scan->has_stray_bytes = scan->cursor < p->length || has_broken;
    return SCAN_DONE;
}
