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

INLINE bool same_address(const struct address *a, const struct address *b) {
    return load_word(a->words) == load_word(b->words) && load_word(a->words + 2) == load_word(b->words + 2);
}

INLINE bool is_loopback(const struct address *a) {
    if (is_ipv4(a)) return (a->words[3] & 0xff) == 127;
    return !(a->words[0] | a->words[1] | a->words[2]) && a->words[3] == __builtin_bswap32(1);
}

// The IPv4 address that `a` is or stands for, or 0. In the NAT64 and Teredo ranges, one /64 holds unrelated IPv4
// clients.
INLINE __be32 ipv4_behind(const struct address *a) {
    const __be32 nat64 = __builtin_bswap32(0x0064ff9b), teredo = __builtin_bswap32(0x20010000);
    if (is_ipv4(a)) return a->words[3];
    // Teredo inverts the client's address, which is never a multicast or reserved one.
    if (a->words[0] == teredo) return (~a->words[3] & 0xff) < 224 ? ~a->words[3] : 0;
    if (a->words[0] != nat64) return 0;
    // In 64:ff9b:1::/48 an operator may put the address elsewhere, and then the last three bytes are zero (RFC 6052).
    if ((a->words[1] & 0xffff) == __builtin_bswap16(1)) return a->words[3] >> 8 ? a->words[3] : 0;
    return a->words[1] | a->words[2] ? 0 : a->words[3];
}

// One IPv6 subscriber owns a whole /64, so that is what gets limited and blocked.
INLINE void narrow_to_subscriber(struct address *a) {
    if (is_ipv4(a)) return;
    __be32 ipv4 = ipv4_behind(a);
    a->words[2] = a->words[3] = 0;
    if (ipv4) set_ipv4(a, ipv4);
}

// An address as it stands in a key: "192.0.2.7" or "2001:db8::/64".
GLOBAL_FUNC int put_subscriber(struct text *text, const struct address *a) {
    if (!text || !a) return 0;
    __be32 ipv4 = ipv4_behind(a);
    if (ipv4 || is_ipv4(a)) {
        for (int i = 0; i < 4; i++) {
            if (i) PUT(text, ".");
            put_number(text, ipv4 >> (8 * i) & 0xff);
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
