// What a request may have to give back: a refundable charge at its response's status, a slot at its response's end.
#pragma once

#include "buckets.h"
#include "charges.h"

STAGE int add_to_receipt(struct decision *d, const struct charge *charge, const struct limit *limit) {
    if (!d || !charge || !limit) return 0;
    struct receipt_item *item = &d->receipt.items[within(d->receipt.count++, RECEIPT_ITEMS_MAX)];
    item->key = charge->key;
    item->refund_on = limit->refund_on;
    item->window_ends_us = charge->balance.time_us;
    item->cost = charge->cost;
    item->is_slot = limit->figures.kind == LIMIT_CONCURRENT;
    d->verdict.holds_slots |= item->is_slot;
    d->verdict.may_refund |= !item->is_slot;
    return 0;
}

STAGE int copy_receipt(struct receipt *to, const struct receipt *from) {
    if (!to || !from) return 0;
    to->count = from->count;
    for (__u32 i = 0; i < RECEIPT_ITEMS_MAX && i < unlinked(from->count); i++) to->items[i] = from->items[i];
    return 0;
}

STAGE int store_receipt(const struct flow_key *flow, const struct receipt *receipt) {
    if (!flow || !receipt) return false;
    struct receipt *stored = FIND(receipts, flow);
    if (!stored) stored = INSERT_BLANK(receipts, flow);
    copy_receipt(stored, receipt);
    return stored != NULL;
}

// Load the receipt first, then clear the flow's may_refund or holds_slots under its lock, and only then give back.
// That way it happens once, and the next request cannot overwrite the receipt in between.
STAGE int load_receipt(struct receipt *receipt, const struct flow_key *flow) {
    if (!receipt || !flow) return 0;
    receipt->count = 0;
    return copy_receipt(receipt, FIND(receipts, flow));
}

STAGE int is_refunded(const struct receipt_item *item, __u32 status) {
    return item && !item->is_slot && refunds(&item->refund_on, status);
}

STAGE int refund(const struct receipt *receipt, __u32 status) {
    for (__u32 i = 0; receipt && i < RECEIPT_ITEMS_MAX && i < unlinked(receipt->count); i++) {
        const struct receipt_item *item = &receipt->items[i];
        if (is_refunded(item, status)) give_back(&item->key, item->cost, item->window_ends_us);
    }
    return 0;
}

STAGE int release_slots(const struct receipt *receipt) {
    for (__u32 i = 0; receipt && i < RECEIPT_ITEMS_MAX && i < unlinked(receipt->count); i++) {
        if (receipt->items[i].is_slot) give_back_to_bucket(&receipt->items[i].key, receipt->items[i].cost, 0);
    }
    return 0;
}
