// Records a decision: counters, events and penalties.
#pragma once

#include "charges.h"

// A share for each key, so that one caller's flood does not hide another's refusals.
INLINE bool may_send_event(struct decision *d, __u64 hash) {
    __u64 second = d->instant.now_us / SECOND_US;
    if (second != d->event_second) {
        d->event_second = second;
        d->events_sent = 0;
        __builtin_memset(d->key_events_sent, 0, sizeof(d->key_events_sent));
    }
    __u8 *sent = &d->key_events_sent[within(hash, EVENT_KEY_SLOTS)];
    if (*sent && (*sent >= KEY_EVENTS_PER_SECOND || d->events_sent >= EVENTS_PER_SECOND)) return false;
    (*sent)++;
    d->events_sent++;
    return true;
}

// Returns whether there was room.
STAGE int write_event(const struct decision *d, const struct reading *reading, const struct charge *charge,
                      const struct limit *limit, __u32 result) {
    struct event *event = d && reading ? bpf_ringbuf_reserve(&events, sizeof(*event), 0) : NULL;
    if (!event) return false;
    __builtin_memset(event, 0, sizeof(*event));
    event->time_us = d->instant.now_us;
    event->client = d->request.client;
    event->method = reading->method;
    event->result = result;
    event->kind = charge ? charge->key.kind : KEY_ADDRESS;
    event->observed = d->observed;
    event->path_length = smaller(reading->path.length, EVENT_PATH_MAX);
    // What follows the path in its buffer can be the start of a query, and so of a token.
    for (__u64 i = 0; i < EVENT_PATH_MAX && i < unlinked(event->path_length); i += WORD) {
        store_word(event->path + i, span_word(&reading->path, 0, event->path_length, i));
    }
    if (charge && limit) {
        event->wait_us = charge->wait_us;
        copy_words(event->limit, limit->name, LIMIT_NAME_MAX);
        if (is_shortened(&charge->key)) {
            copy_words(event->key, charge->long_name.text, EVENT_KEY_MAX);
            event->key[EVENT_KEY_MAX - 1] = 0;
        } else {
            __builtin_memcpy(event->key, charge->key.name, KEY_NAME_SIZE);
        }
    }
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return true;
}

// `charge` and `limit` are null for a 403.
INLINE void send_event(struct decision *d, const struct reading *reading, const struct charge *charge,
                       const struct limit *limit, __u32 result) {
    bool may_send = may_send_event(d, charge ? key_hash(&charge->key) : scramble(d->request.client.words[3]));
    if (!may_send || !write_event(d, reading, charge, limit, result)) COUNT_AS(d->decider, events_skipped);
}

STAGE int add_strike(const struct decision *d, const struct policy *policy) {
    if (!d || !policy || d->request.through_proxy || d->observed || is_loopback(&d->request.client)) return 0;
    struct address subscriber = d->request.client;
    narrow_to_subscriber(&subscriber);
    __u64 now_us = d->instant.now_us;
    struct strikes *found = bpf_map_lookup_elem(&strikes, &subscriber);
    if (!found || now_us >= found->window_ends_us) {
        struct strikes first = {now_us + policy->penalty_window_us, 1};
        bpf_map_update_elem(&strikes, &subscriber, &first, BPF_ANY);
    } else if (__sync_fetch_and_add(&found->count, 1) >= policy->penalty_refusals) {
        struct block block = {now_us + policy->penalty_block_us, 0};
        bpf_map_update_elem(&blocks, &subscriber, &block, BPF_ANY);
        bpf_map_delete_elem(&strikes, &subscriber);
    }
    return 0;
}

// `result` is the request's. A limit that had room for a request that another refused counts nothing.
INLINE void account_for_charge(struct decision *d, const struct policy *policy, const struct reading *reading,
                               __u32 index, __u32 result) {
    const struct charge *charge = charge_at(d, index);
    const struct limit *limit = limit_of(policy, charge);
    bool passes = result == RESULT_ALLOWED || result == RESULT_FLAGGED;
    if (!passes && (!charge->wait_us || limit->action == ACTION_FLAG)) return;

    __u32 place = limit->slot * DECIDERS + d->decider;
    struct limit_counters *own = bpf_map_lookup_elem(&limit_counters, &place);
    if (!own) return;
    own->results[within(charge->wait_us ? result : RESULT_ALLOWED, RESULTS)]++;
    own->overflowed += charge->key.kind > KEY_ADDRESS;
    if (charge->wait_us) send_event(d, reading, charge, limit, result);
}

INLINE void account(struct decision *d, const struct policy *policy, const struct reading *reading, __u32 result) {
    __u32 decider = d->decider;
    struct counters *own = bpf_map_lookup_elem(&counters, &decider);
    if (!own) return;
    enum outcome outcome = d->verdict.outcome;
    own->results[within(result, RESULTS)]++;
    own->unvouched += d->unvouched;
    own->redirected += outcome == OUTCOME_REDIRECT;
    own->denied += outcome == OUTCOME_DENY;
    for (__u32 i = 0; i < CHARGES_MAX && i < unlinked(d->charge_count); i++)
        account_for_charge(d, policy, reading, i, result);
    if (outcome == OUTCOME_DENY) send_event(d, reading, NULL, NULL, result);
    if (policy->penalty_refusals && (outcome == OUTCOME_REFUSE || outcome == OUTCOME_DROP)) add_strike(d, policy);
}
