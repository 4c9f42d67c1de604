// The kinds of limit, and what each does. Other code asks for a trait, and names a kind only to read or print its keys
// in the policy (daemon/policy/).
#pragma once

#include "penstock/portable.h"

SHARED_BEGIN

enum limit_trait : __u8 {
    KEEPS_BALANCE = 1 << 0, // each key has an entry in `buckets`
    // It limits requests over time. So it takes a route's cost, can refund it, appears in the rate headers, is saved
    // and is shared in a fleet.
    LIMITS_RATE = 1 << 1,
    REFILLS = 1 << 2,        // its balance comes back continuously, in fractions of a token
    HAS_WINDOW = 1 << 3,     // its balance comes back all at once, when a window ends
    HOLDS_SLOTS = 1 << 4,    // its balance comes back when a response ends
    GUARDS_BATTERY = 1 << 5, // it refuses the keys in `low_batteries`
};

// X(name, traits). The kinds' numbers are stored, so a new one goes last.
// clang-format off
#define LIMIT_KINDS(X)                                      \
    X(BUCKET,     KEEPS_BALANCE | LIMITS_RATE | REFILLS)    \
    X(QUOTA,      KEEPS_BALANCE | LIMITS_RATE | HAS_WINDOW) \
    X(CONCURRENT, KEEPS_BALANCE | HOLDS_SLOTS)              \
    X(BATTERY,    GUARDS_BATTERY)
// clang-format on

enum limit_kind : __u8 {
#define AS_ENUMERATOR(name, traits) LIMIT_##name,
    LIMIT_KINDS(AS_ENUMERATOR)
#undef AS_ENUMERATOR
};

// For a constant trait this is one shift, with no table in memory.
INLINE bool kind_has(enum limit_kind kind, enum limit_trait trait) {
    __u32 kinds = 0;
#define AS_BIT(name, traits) kinds |= (((traits) & trait) != 0) << LIMIT_##name;
    LIMIT_KINDS(AS_BIT)
#undef AS_BIT
    return kinds >> (kind & 31) & 1;
}

SHARED_END
