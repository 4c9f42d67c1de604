// The arithmetic of token buckets, quotas and concurrency slots: exact, in integers, with the time passed in.
#pragma once

#include "penstock/calendar.h"
#include "penstock/limit_kinds.h"

SHARED_BEGIN

// The policy keeps a limit's parameters below these, so that no product here overflows.
#define TOKEN_UNITS_MAX (1ULL << 43)
#define CAPACITY_UNITS_MAX (1ULL << 62) // capacity * token_units, and refill_units
#define PERIOD_US_MAX (0xffffffffULL * SECOND_US)

// A limit's parameters. A token bucket counts in units, token_units to a token, and regains refill_units of them each
// microsecond, so any rate is exact. Other kinds count whole requests: token_units is 1 and refill_units is 0.
struct params {
    __u64 token_units;
    __u64 refill_units;
    __u64 period_us; // bucket: from empty to full, rounded up; quota: the window, 0 for a month; battery: the wait
    __u32 capacity;
    __u16 id; // their key in the `params` map, by which a bucket refers to them; never 0
    enum limit_kind kind;
    __u8 unused;
};

// All zeros is a full bucket, an unopened quota or no slot taken.
struct balance {
    __u64 spent;   // in units
    __u64 time_us; // bucket: when `spent` was right; quota: when its window ends; slots: when last taken
};

struct instant {
    __u64 now_us;         // the boot clock
    __s64 wall_offset_us; // added to it, gives Unix time
};

struct month {
    __u64 days, left_us;
};

INLINE struct month month_at(const struct instant *instant) {
    const __u64 day_us = DAY_SECONDS * SECOND_US;
    __u64 unix_us = instant->now_us + instant->wall_offset_us;
    struct date date = date_of(unix_us / day_us);
    struct month result = {date.days_in_month, (date.days_in_month - date.day) * day_us - unix_us % day_us};
    return result;
}

// How long a quota's window would last if it opened now.
INLINE __u64 new_window_us(const struct params *params, const struct instant *instant) {
    return params->period_us ? params->period_us : month_at(instant).left_us;
}

INLINE __u64 capacity_units(const struct params *params) { return params->capacity * params->token_units; }

// Brings a balance up to `now_us`. An earlier time than the balance's own changes nothing.
INLINE void advance(struct balance *b, const struct params *params, __u64 now_us) {
    if (now_us < b->time_us) return;
    if (kind_has(params->kind, REFILLS)) {
        b->spent -= smaller(b->spent, smaller(now_us - b->time_us, params->period_us) * params->refill_units);
        b->time_us = now_us;
    } else if (kind_has(params->kind, HAS_WINDOW)) {
        b->spent = 0;
    }
}

// Converts a bucket's balance to other parameters. It keeps the same number of tokens, up to the new capacity.
INLINE void keep_tokens(struct balance *b, const struct params *from, const struct params *to) {
    __u64 left = capacity_units(from) - smaller(b->spent, capacity_units(from));
    __u64 fraction = left % from->token_units;
    if (from->token_units != to->token_units) fraction = ((fraction << 20) / from->token_units * to->token_units) >> 20;
    left = smaller(left / from->token_units, to->capacity) * to->token_units + fraction;
    b->spent = capacity_units(to) - smaller(left, capacity_units(to));
}

// Carries a balance over to parameters that came into force at `changed_us`. A full bucket stays full, any other keeps
// its tokens up to the new capacity, and a quota keeps its count.
INLINE void convert(struct balance *b, const struct params *from, const struct params *to, __u64 changed_us) {
    advance(b, from, changed_us);
    if (kind_has(to->kind, HAS_WINDOW) && to->period_us && to->period_us != from->period_us) {
        b->time_us = smaller(b->time_us, changed_us + to->period_us);
    }
    if (kind_has(to->kind, REFILLS) && b->spent) keep_tokens(b, from, to);
}

// Carries a balance over to the plan of another token with the same key. A caller can do this at will, so it never adds
// anything: even a full bucket keeps only its tokens, and a quota's window becomes the longer of the two. `ends_us` is
// when a window of `to` would end if it opened now. Returns whether the balance is now counted in `to`.
INLINE bool switch_plan(struct balance *b, const struct params *from, const struct params *to, __u64 now_us,
                        __u64 ends_us) {
    if (kind_has(to->kind, REFILLS)) keep_tokens(b, from, to);
    if (!kind_has(to->kind, HAS_WINDOW) || now_us >= b->time_us || !b->spent || to->period_us == from->period_us)
        return true;
    bool is_longer = !to->period_us || (from->period_us && to->period_us > from->period_us);
    if (is_longer) b->time_us = ends_us;
    return is_longer;
}

// The functions below take a balance that has been advanced.

INLINE bool affords(const struct balance *b, const struct params *params, __u32 cost) {
    return !cost || (cost <= params->capacity && b->spent <= (params->capacity - cost) * params->token_units);
}

// `window_us` is new_window_us for a quota, and 0 otherwise.
INLINE void spend(struct balance *b, const struct params *params, __u32 cost, __u64 now_us, __u64 window_us) {
    if (kind_has(params->kind, HOLDS_SLOTS) || (kind_has(params->kind, HAS_WINDOW) && !b->spent))
        b->time_us = now_us + window_us;
    b->spent += cost * params->token_units;
}

INLINE void unspend(struct balance *b, const struct params *params, __u32 cost) {
    b->spent -= smaller(b->spent, cost * params->token_units);
}

INLINE __u32 remaining(const struct balance *b, const struct params *params) {
    return (capacity_units(params) - smaller(b->spent, capacity_units(params))) / params->token_units;
}

// How long until no more than `units` are spent.
INLINE __u64 time_until_spent(const struct balance *b, const struct params *params, __u64 units, __u64 now_us) {
    if (b->spent <= units) return 0;
    if (kind_has(params->kind, HOLDS_SLOTS)) return SECOND_US;
    __u64 ahead_us = b->time_us - smaller(b->time_us, now_us);
    return kind_has(params->kind, HAS_WINDOW) ? ahead_us : ahead_us + divide_up(b->spent - units, params->refill_units);
}

INLINE __u64 time_until_full(const struct balance *b, const struct params *params, __u64 now_us) {
    return time_until_spent(b, params, 0, now_us);
}

// Zero exactly when the balance affords `cost`.
INLINE __u64 time_until_affords(const struct balance *b, const struct params *params, __u32 cost, __u64 now_us) {
    if (affords(b, params, cost)) return 0;
    return larger(1,
                  time_until_spent(b, params,
                                   (params->capacity - smaller(cost, params->capacity)) * params->token_units, now_us));
}

INLINE __u32 whole_seconds(__u64 duration_us) { return smaller(divide_up(duration_us, SECOND_US), 0xffffffff); }

// The `w` of X-RateLimit-Policy.
INLINE __u32 window_seconds(const struct params *params, const struct instant *instant) {
    return params->period_us ? whole_seconds(params->period_us) : month_at(instant).days * DAY_SECONDS;
}

SHARED_END
