// IP addresses of either family.
#pragma once

#include "penstock/text.h"

SHARED_BEGIN

// IPv4 is held as ::ffff:a.b.c.d.
struct address {
    __be32 words[4];
};

#define IPV4_MARKER 0xffff0000U

INLINE bool is_ipv4(const struct address *a) { return !(a->words[0] | a->words[1]) && a->words[2] == IPV4_MARKER; }

INLINE void set_ipv4(struct address *a, __be32 ipv4) {
    a->words[0] = a->words[1] = 0;
    a->words[2] = IPV4_MARKER;
    a->words[3] = ipv4;
}

INLINE bool is_loopback(const struct address *a) {
    if (is_ipv4(a)) return (a->words[3] & 0xff) == 127;
    return !(a->words[0] | a->words[1] | a->words[2]) && a->words[3] == __builtin_bswap32(1);
}

// One IPv6 subscriber owns a whole /64, so that is what gets limited and blocked.
INLINE void narrow_to_subscriber(struct address *a) {
    if (!is_ipv4(a)) a->words[2] = a->words[3] = 0;
}

// An address as it stands in a key: "192.0.2.7" or "2001:db8::/64".
STAGE int put_subscriber(struct text *text, const struct address *a) {
    if (!text || !a) return 0;
    if (is_ipv4(a)) {
        for (int i = 0; i < 4; i++) {
            if (i) PUT(text, ".");
            put_number(text, a->words[3] >> (8 * i) & 0xff);
        }
        return 0;
    }
    __u64 rest = __builtin_bswap64(a->words[0] | (__u64)a->words[1] << 32);
    for (int i = 0; i < 4 && rest; i++, rest <<= 16) {
        __u32 group = rest >> 48;
        if (i) PUT(text, ":");
        put_hex(text, group, 1 + (group > 0xf) + (group > 0xff) + (group > 0xfff));
    }
    PUT(text, "::/64");
    return 0;
}

SHARED_END
