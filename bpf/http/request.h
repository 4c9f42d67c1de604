// Inspects a packet that begins a request, or goes on with its head, and says what should become of it.
#pragma once

#include "bpf/http/caller.h"
#include "bpf/http/gather.h"
#include "bpf/http/head_checksum.h"
#include "bpf/limits/decide.h"
#include "bpf/tcp/flows.h"

enum judgement {
    JUDGED_ALLOWED, // with w->decision.verdict
    JUDGED_REPLY,   // it is in w->out and in `replies`
    JUDGED_DROP,
    JUDGED_UNFINISHED, // it has been gathered
    JUDGED_PARK,
    JUDGED_HOLD,
    JUDGED_TLS,
    JUDGED_SPOILT,
    JUDGED_NOT_YET, // on to the next stage
};

// One request may wait for its token and then for a lease. If it still cannot be decided, the daemon takes it over.
enum { PARKS_MAX = 3 };

enum {
    KERNEL_MSS_MIN = 500,                     // with less, a stamp might not fit one segment
    REPLY_FRAME_MAX = 200 + DATE_LINE_LENGTH, // a reply without its stamp, CORS headers and body or Location
    CORS_MAX = 240 + URL_MAX,
};

// A handshake record that holds a ClientHello.
INLINE bool begins_tls(const struct text *text) {
    return (load_word(text->bytes) & 0xff000000ffffULL) == 0x010000000316ULL;
}

// An upper bound, since a 307 is charged before it is written.
INLINE __u64 longest_reply(const struct request_head *head, const struct policy *policy) {
    __u64 content = policy->body.length + (__u64)policy->body_part_count * UUID_LENGTH;
    if (policy->home_count) content = larger(content, URL_MAX + head->target.length);
    __u64 rate_headers = policy->header_styles == STYLE_X_RATELIMIT ? RATE_HEADERS_MAX / 2 : RATE_HEADERS_MAX;
    return REPLY_FRAME_MAX + rate_headers + content + (head->origin.length ? CORS_MAX : 0);
}

// The whole request must be here to be swallowed, and the reply must fit one segment. A Location that holds a token
// must not be kept in a map.
INLINE bool can_reply(struct workspace *w, const struct policy *policy) {
    const struct request_head *head = &w->request_head;
    const struct flow_tracking *s = snapshot(w);
    __u64 room = smaller(smaller(s->mss - 12, s->client.window), REPLY_MAX);
    return head->length + head->body_length == s->gathered + w->packet.length && !head->expects_continue &&
           !tcp_of(&w->packet)->fin && !(head->token_in_query && policy->home_count) &&
           longest_reply(head, policy) <= room;
}

INLINE bool keep_reply(struct workspace *w) {
    struct kept_reply *kept = snapshot(w)->has_reply ? FIND(replies, &w->packet.key) : NULL;
    if (!kept && !(kept = INSERT_BLANK(replies, &w->packet.key))) return false;
    for (__u64 i = 0; i < REPLY_MAX && i < unlinked(w->out.payload.length); i += WORD)
        store_word(&kept->bytes[i], load_word(&w->out.payload.bytes[i]));
    return true;
}

// Returns whether the reply is now in w->out and in `replies`.
GLOBAL_FUNC int write_reply(struct workspace *w, const struct policy *policy) {
    if (!w || !policy) return false;
    const struct request_head *head = &w->request_head;
    const struct verdict *verdict = &w->decision.verdict;
    struct reply_form form = {
        .origin = NO_ORIGIN, .persistence = head->persistence, .head_only = w->form.method == METHOD_HEAD};
    form.unix_seconds = (w->decision.instant.now_us + w->decision.instant.wall_offset_us) / SECOND_US;
    if (head->origin.length) form.origin = match_origin(policy, &w->in, head->origin.at, head->origin.length);
    for (int i = 0; i < 2 && policy->body_parts[0].then != PLACEHOLDER_NONE; i++) {
        form.random[i] = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
    }
    w->out.payload.length = 0;
    begin_reply(&w->out.payload, policy, verdict);
    if (verdict->outcome == OUTCOME_REDIRECT) put_span(&w->out.payload, &w->in, head->target.at, head->target.length);
    end_reply(&w->out.payload, policy, verdict, &form);
    return keep_reply(w);
}

// Lets a request whose framing is certain go by with no charge, so that the next one can be limited again.
INLINE enum judgement pass_undecided(struct workspace *w, enum unmetered reason) {
    __builtin_memset(&w->decision.verdict, 0, sizeof(w->decision.verdict));
    w->arrival.unmetered = reason;
    return JUDGED_ALLOWED;
}

// Observe mode may not hold a request, so the daemon decides a copy. Returns the reason to count if it cannot have one.
INLINE enum unmetered copy_for_observing(struct __sk_buff *skb, struct workspace *w, struct settings *settings) {
    enum frame_kind kind = snapshot(w)->started ? FRAME_OBSERVED : FRAME_OBSERVED_FIRST;
    bool is_copied = daemon_is_alive(settings) && copy_to_daemon(skb, &w->packet, settings, kind);
    return is_copied ? UNMETERED_NO : UNMETERED_DAEMON_DOWN;
}

// For a request whose framing is certain. With `parks`, the kernel can decide it once the daemon has filled in a map.
GLOBAL_FUNC int leave_to_daemon(struct __sk_buff *skb, struct workspace *w, struct settings *settings, bool parks) {
    if (!w || !settings) return JUDGED_HOLD;
    enum unmetered no_daemon = why_no_daemon(settings);
    if (no_daemon == UNMETERED_OBSERVED) return pass_undecided(w, copy_for_observing(skb, w, settings));
    if (!no_daemon && parks && snapshot(w)->parks < PARKS_MAX) return JUDGED_PARK;
    return !no_daemon || must_reset(settings, no_daemon) ? JUDGED_HOLD : pass_undecided(w, no_daemon);
}

// The daemon checks a TLS opening and the app's answer to it. With no daemon it passes, and the answer alone is
// checked.
INLINE enum judgement judge_tls(struct workspace *w, const struct settings *settings) {
    w->decision.no_daemon = why_no_daemon(settings);
    return !w->decision.no_daemon || must_reset(settings, w->decision.no_daemon) ? JUDGED_HOLD : JUDGED_TLS;
}

GLOBAL_FUNC int gather(const struct settings *settings, __u32 piece_length) {
    struct workspace *w = workspace_of(DECIDER_KERNEL); // not passed in, so that a map can take a value from it
    if (!w || !settings || settings->observing || !can_gather(w, piece_length)) return JUDGED_HOLD;
    return bpf_map_update_elem(&partial_heads, &w->packet.key, w->in.bytes, BPF_ANY) ? JUDGED_HOLD : JUDGED_UNFINISHED;
}

// Leaves the head in w->in.
INLINE enum judgement read_request(struct __sk_buff *skb, struct workspace *w, struct settings *settings,
                                   const struct policy *policy) {
    struct packet *p = &w->packet;
    const struct request_head *head = &w->request_head;
    const struct flow_tracking *s = snapshot(w);
    __u32 piece_length = piece_length_of(skb, w);
    w->entry.record.head_checksum.piece_length = piece_length;
    if (load_head(skb, w) || (!settings->observing && !is_intact(skb, p, &w->block))) return JUDGED_SPOILT;
    if (!is_next_piece(s, p)) return JUDGED_HOLD;
    if (!s->started && begins_tls(&w->in)) return judge_tls(w, settings);

    enum recognition found = recognise_request(&w->request_head, &w->form, policy, &w->in);
    if (found == HEAD_UNFINISHED) return gather(settings, piece_length);
    if (found == HEAD_UNSURE || s->gathered + p->length > head->length + head->body_length ||
        head->length > HEAD_PIECES_MAX * piece_length || s->mss < KERNEL_MSS_MIN) {
        return JUDGED_HOLD;
    }
    if (is_leaving(skb, settings, p->key.server_port)) return pass_undecided(w, UNMETERED_LEFT_POLICY);
    return settings->serving && found == HEAD_PLAIN ? JUDGED_NOT_YET : leave_to_daemon(skb, w, settings, false);
}

// Finds the caller and the route of a plain head, and so its charges.
INLINE enum judgement classify_request(struct __sk_buff *skb, struct workspace *w, struct settings *settings,
                                       const struct policy *policy) {
    struct decision *d = &w->decision;
    int roles = find_client(w, policy);
    if (roles < 0 || (d->request.through_proxy && w->request_head.org.length > ORG_MAX))
        return leave_to_daemon(skb, w, settings, false);
    d->instant = (struct instant){limit_time_us(settings), settings->wall_offset_us};
    d->observed = settings->observing;
    d->request.has_waited = w->arrival.is_replayed;
    d->request.can_reply = d->observed || can_reply(w, policy);

    int route = match_route(policy, &w->form);
    __u32 needs = route == NO_ROUTE || (roles & ROLE_EXEMPT) ? 0 : policy->routes[within(route, ROUTES_MAX)].needs;
    // With no daemon, a stale answer stands, and a new token is limited by its address.
    if (!find_identity(w, settings, policy, needs) && daemon_is_alive(settings))
        return leave_to_daemon(skb, w, settings, true);
    begin_charges(d, policy, roles & ROLE_EXEMPT);
    w->route = route;
    return JUDGED_NOT_YET;
}

GLOBAL_FUNC int understand_request(struct __sk_buff *skb, struct workspace *w, struct settings *settings,
                                   const struct policy *policy) {
    if (!w || !settings || !policy) return JUDGED_HOLD;
    enum judgement judgement = read_request(skb, w, settings, policy);
    return judgement == JUDGED_NOT_YET ? classify_request(skb, w, settings, policy) : judgement;
}

// The flow is claimed, and its snapshot taken.
INLINE enum judgement judge_request(struct __sk_buff *skb, struct workspace *w, struct settings *settings) {
    const struct policy *policy = the_policy(settings);
    if (!policy) return JUDGED_HOLD;
    enum judgement judgement = understand_request(skb, w, settings, policy);
    if (judgement != JUDGED_NOT_YET) return judgement;

    struct verdict *verdict = &w->decision.verdict;
    add_route(&w->decision, policy, &w->form, w->route);
    decide(&w->decision, policy, &w->form, true);
    if (verdict->outcome == OUTCOME_NEEDS_DAEMON) {
        return leave_to_daemon(skb, w, settings, w->decision.lacks_balance);
    }
    count_at_listener(DECIDER_KERNEL, skb->ifindex, w->packet.key.server_port, false);
    if (w->decision.observed) verdict->rate_headers.styles = verdict->mark = 0;
    if (w->decision.observed || verdict->outcome == OUTCOME_PASS) return JUDGED_ALLOWED;
    if (verdict->outcome == OUTCOME_DROP) return JUDGED_DROP;
    return write_reply(w, policy) ? JUDGED_REPLY : JUDGED_HOLD;
}
