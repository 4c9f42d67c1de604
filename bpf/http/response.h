// Follows the app's responses through one packet, outside the flow's lock. The result is in w->progress.
#pragma once

#include "bpf/tcp/sequence.h"
#include "bpf/tcp/workspace.h"
#include "penstock/chunks.h"

enum following {
    FOLLOWED,
    FOLLOWING_TOO_EARLY, // the host dropped a packet before this hook, so what this one holds is not yet known
    FOLLOWING_NEEDS_DAEMON,
};

// Unacknowledged bytes before a stamp can be resent in one packet with it, and must then fit a text beside it.
enum {
    INTERIM_HEADS_MAX = 4,
    USUAL_HEAD_MAX = 768,
    BEFORE_RATE_HEADERS_MAX = TEXT_MAX - RATE_HEADERS_MAX - 2 * SLACK,
    BODY_STEPS_MAX = 1 << 20
};

// Moves past the head at the cursor, if it is whole in w->in and plain. Returns whether it was.
INLINE bool follow_head(struct workspace *w) {
    struct progress *progress = &w->progress;
    const struct response_head *head = &w->response_head;
    if (!read_response_head(&w->response_head, &w->in, progress->cursor)) return false;
    progress->cursor = head->end;
    if (is_interim(head)) return true;
    progress->status = head->status;
    progress->fields_at = head->fields_at;
    begin_body(&progress->framing, head);
    return true;
}

GLOBAL_FUNC int follow_further_head(struct workspace *w) { return w && follow_head(w); }

// Returns whether it failed.
INLINE bool load_heads(struct __sk_buff *skb, struct workspace *w, __u32 most) {
    w->arrival.head_bytes = smaller(w->packet.length, most);
    return load_payload(skb, &w->packet, &w->in, w->arrival.head_bytes);
}

// Returns whether it got past a final head, or past interim ones to the packet's end.
INLINE bool follow_heads(struct __sk_buff *skb, struct workspace *w) {
    const struct progress *progress = &w->progress;
    // Of a packet that is too big to grow, only the head is needed, and most are short.
    if (load_heads(skb, w, w->packet.length < TEXT_MAX ? TEXT_MAX - SLACK : USUAL_HEAD_MAX)) return false;
    if (follow_head(w) && progress->status) return true;

    if (w->packet.length >= TEXT_MAX && load_heads(skb, w, TEXT_MAX - SLACK)) return false;
    for (int i = 0; i < INTERIM_HEADS_MAX && !progress->status && progress->cursor < w->packet.length; i++) {
        if (!follow_further_head(w)) return false;
    }
    return progress->status || progress->cursor == w->packet.length;
}

// Returns whether to stop.
GLOBAL_FUNC int follow_body_step(struct __sk_buff *skb, struct workspace *w) {
    if (!w) return true;
    struct progress *progress = &w->progress;
    progress->cursor += skip_body(&progress->framing, w->packet.length - progress->cursor);
    if (progress->cursor >= w->packet.length || progress->framing.phase != PHASE_CHUNKED) return true;
    __u8 byte = *text_at(&w->in, progress->cursor);
    if (progress->cursor >= w->in.length) bpf_skb_load_bytes(skb, payload_at(&w->packet) + progress->cursor, &byte, 1);
    progress->cursor++;
    follow_chunk_byte(&progress->framing, byte);
    return false;
}

struct body_walk {
    struct __sk_buff *skb;
    struct workspace *w;
};

static long walk_body(__u32 step, struct body_walk *walk) {
    return (long)within(follow_body_step(walk->skb, walk->w), 2);
}

// For a packet with new bytes or a new FIN. w->progress holds the flow's framing and app.next.
INLINE enum following follow_response(struct __sk_buff *skb, struct workspace *w) {
    const struct packet *p = &w->packet;
    struct progress *progress = &w->progress;
    w->in.length = 0;
    if (after(p->seq, progress->from)) {
        __u32 missed = p->seq - progress->from;
        if (progress->framing.phase != PHASE_IDLE && skip_body(&progress->framing, missed) != missed)
            return FOLLOWING_TOO_EARLY;
    } else {
        progress->cursor = progress->from - p->seq;
    }
    if (progress->cursor >= p->length) return FOLLOWED;

    if (progress->framing.phase == PHASE_HEAD && !follow_heads(skb, w)) return FOLLOWING_NEEDS_DAEMON;
    progress->cursor += skip_body(&progress->framing, p->length - progress->cursor);
    if (progress->framing.phase == PHASE_CHUNKED && progress->cursor < p->length) {
        struct body_walk walk = {skb, w};
        bpf_loop(BODY_STEPS_MAX, walk_body, &walk, 0);
    }
    bool has_broken = progress->framing.phase == PHASE_BROKEN && progress->phase_before != PHASE_BROKEN;
    progress->is_stray = progress->cursor < p->length || has_broken;
    return FOLLOWED;
}
