// Gives back what a request took: a refundable charge when its status is known, a concurrency slot when its response
// ends.
//
// A request with either gets a receipt, stored under a random number, whichever connection or protocol it came by.
#pragma once

#include "bpf/limits/buckets.h"
#include "bpf/limits/charges.h"

// The parts of a receipt that have yet to be settled.
enum due { DUE_REFUND = 1, DUE_SLOTS = 2, DUE_ALL = 3 };

GLOBAL_FUNC int add_to_receipt(struct decision *d, const struct charge *charge, const struct limit *limit) {
    if (!d || !charge || !limit) return 0;
    struct receipt_item *item = &d->receipt.items[within(d->receipt.count++, RECEIPT_ITEMS_MAX)];
    item->key = charge->key;
    item->refund_on = limit->refund_on;
    item->window_ends_us = charge->balance.time_us;
    item->cost = charge->cost;
    item->is_slot = kind_has(limit->params.kind, HOLDS_SLOTS);
    d->receipt.number_and_due |= item->is_slot ? DUE_SLOTS : DUE_REFUND;
    return 0;
}

GLOBAL_FUNC int copy_receipt(struct receipt *to, const struct receipt *from) {
    if (!to || !from) return 0;
    to->number_and_due = from->number_and_due;
    to->count = from->count;
    for (__u32 i = 0; i < RECEIPT_ITEMS_MAX && i < unlinked_copy(from->count); i++) to->items[i] = from->items[i];
    return 0;
}

// The entry of `quick_receipts` that a number may use. It is free when nothing in it is due.
INLINE struct receipt *quick_receipt(__u64 number) {
    __u32 index = (number >> 2) % QUICK_RECEIPTS;
    return bpf_map_lookup_elem(&quick_receipts, &index);
}

// Gives d->receipt a number and stores it. Returns false if the table is full.
GLOBAL_FUNC int store_receipt(struct decision *d) {
    __u64 number = ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32() | 1ULL << 63) & ~(__u64)DUE_ALL;
    struct receipt *stored = quick_receipt(number);
    if (!d || !stored) return false;
    __u64 seen = *(volatile __u64 *)&stored->number_and_due;
    if ((seen & DUE_ALL) || __sync_val_compare_and_swap(&stored->number_and_due, seen, number | DUE_ALL) != seen)
        stored = insert_zeros(&receipts, &number);
    if (!stored) return false;
    d->receipt.number_and_due |= number;
    copy_receipt(stored, &d->receipt);
    d->verdict.receipt = number;
    d->verdict.holds_slots = d->receipt.number_and_due & DUE_SLOTS;
    return true;
}

GLOBAL_FUNC int is_refunded(const struct receipt_item *item, __u32 status) {
    return item && !item->is_slot && refunds(&item->refund_on, status);
}

GLOBAL_FUNC int refund(const struct receipt *receipt, __u32 status) {
    for (__u32 i = 0; receipt && i < RECEIPT_ITEMS_MAX && i < unlinked_copy(receipt->count); i++) {
        const struct receipt_item *item = &receipt->items[i];
        if (is_refunded(item, status)) give_back(&item->key, item->cost, item->window_ends_us);
    }
    return 0;
}

GLOBAL_FUNC int release_slots(const struct receipt *receipt) {
    for (__u32 i = 0; receipt && i < RECEIPT_ITEMS_MAX && i < unlinked_copy(receipt->count); i++) {
        if (receipt->items[i].is_slot) give_back_to_bucket(&receipt->items[i].key, receipt->items[i].cost, 0);
    }
    return 0;
}

// Copies the receipt, marks the parts in `wanted` as settled, and returns those that were still due, so that each is
// given back only once. Another CPU may delete the receipt meanwhile, and its memory may be reused. The
// compare-and-swap covers the number too, and so fails then.
GLOBAL_FUNC int take_due_parts(struct receipt *copy, __u64 number, __u32 wanted) {
    struct receipt *stored = quick_receipt(number);
    bool is_quick = stored && (stored->number_and_due & ~(__u64)DUE_ALL) == number;
    if (!is_quick) stored = bpf_map_lookup_elem(&receipts, &number);
    if (!copy || !stored) return 0;
    copy_receipt(copy, stored);
    __u64 seen = copy->number_and_due;
    for (int attempt = 0; attempt < 2 && (seen & ~(__u64)DUE_ALL) == number && (seen & wanted); attempt++) {
        __u64 left = seen & ~(__u64)wanted, found = __sync_val_compare_and_swap(&stored->number_and_due, seen, left);
        if (found == seen) {
            if (left == number && !is_quick) bpf_map_delete_elem(&receipts, &number);
            return (int)(seen & wanted);
        }
        seen = found;
    }
    return 0;
}

// `copy` is scratch memory.
INLINE void settle_receipt(struct receipt *copy, const struct settlement *settlement) {
    __u32 wanted = settlement->has_ended ? DUE_ALL : settlement->status ? DUE_REFUND : 0;
    int taken = take_due_parts(copy, settlement->receipt, wanted);
    if ((taken & DUE_REFUND) && settlement->status) refund(copy, settlement->status);
    if (taken & DUE_SLOTS) release_slots(copy);
}
