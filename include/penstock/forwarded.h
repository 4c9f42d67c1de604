// Finds the client's address in an X-Forwarded-For value. Unusual syntax is left to the daemon.
#pragma once

#include "penstock/fields.h"
#include "penstock/policy.h"

SHARED_BEGIN

enum { FORWARDED_HOPS_MAX = 8, ADDRESS_TEXT_MAX = 45 };

// Returns the number times 8 plus its length in digits, or -1. `word` must hold a byte that is not a digit.
GLOBAL_FUNC int read_digits(__u64 word, __u32 base) {
    __u32 number = 0;
    for (__u32 i = 0; i <= 4; i++, word >>= 8) {
        __u32 digit = (__u8)(word - '0');
        if (digit > 9) digit = (__u8)((word | 0x20) - 'a') + 10;
        if (digit >= base) return i ? (int)(number * 8 + i) : -1;
        number = number * base + digit;
    }
    return -1;
}

GLOBAL_FUNC int read_ipv4(struct address *address, const struct text *text, __u32 at, __u32 end) {
    if (!address || !text) return false;
    __u32 ipv4 = 0;
    for (int i = 0; i < 4; i++) {
        if (i && *text_at(text, at++) != '.') return false;
        __u64 word = load_word(text_at(text, at));
        int octet = read_digits(word, 10);
        // Some read a leading zero as octal.
        if (octet < 0 || octet >> 3 > 255 || ((octet & 7) > 1 && (word & 0xff) == '0')) return false;
        ipv4 |= (__u32)(octet >> 3) << (8 * i);
        at += octet & 7;
    }
    set_ipv4(address, ipv4);
    return at == end;
}

// Reads groups joined by single colons into the top of `groups`, which it shifts down. Returns where they end times 16
// plus how many there were, or -1.
GLOBAL_FUNC int read_groups(struct digest *groups, const struct text *text, __u32 at) {
    if (!groups || !text) return -1;
    groups->words[0] = groups->words[1] = 0;
    for (__u32 count = 0; count < 8; count++) {
        int group = read_digits(load_word(text_at(text, at)), 16);
        if (group < 0) return count ? -1 : (int)(at * 16);
        groups->words[0] = groups->words[0] >> 16 | groups->words[1] << 48;
        groups->words[1] = groups->words[1] >> 16 | (__u64)__builtin_bswap16(group >> 3) << 48;
        at += group & 7;
        if (*text_at(text, at) != ':' || *text_at(text, at + 1) == ':') return (int)(at * 16 + count + 1);
        at++;
    }
    return -1;
}

GLOBAL_FUNC int read_ipv6(struct address *address, const struct text *text, __u32 at, __u32 end) {
    if (!address || !text) return false;
    struct digest front = {{0, 0}};
    struct digest back = {{0, 0}};
    int found = read_groups(&front, text, at);
    if (found < 0) return false;
    __u32 missing = 8 - (found & 15);
    if (missing) {
        if ((load_word(text_at(text, found >> 4)) & 0xffff) != LITERAL_WORD("::", 0)) return false;
        found = read_groups(&back, text, (found >> 4) + 2);
        if (found < 0 || (__u32)(found & 15) >= missing) return false;
    }
    for (__u32 i = 0; i < 8 && i < unlinked_copy(missing); i++) {
        front.words[0] = front.words[0] >> 16 | front.words[1] << 48;
        front.words[1] >>= 16;
    }
    store_word(&address->words[0], front.words[0] | back.words[0]);
    store_word(&address->words[2], front.words[1] | back.words[1]);
    return (__u32)found >> 4 == end;
}

// Where the list entry that ends at `end` begins, but not before `first`.
GLOBAL_FUNC int entry_start(const struct text *text, __u32 first, __u32 end) {
    if (!text) return 0;
    for (__u32 i = 0; i < ADDRESS_TEXT_MAX; i++) {
        __u32 at = end - i;
        if (opaque(at) == opaque(first) || *text_at(text, at - 1) == ' ' || *text_at(text, at - 1) == ',')
            return (int)at;
    }
    return (int)end;
}

enum forwarded { FORWARDED_UNSURE, FORWARDED_FIRST_HOP, FORWARDED_LATER_HOP }; // the daemon must read an unsure one

// Sets `client` to the rightmost entry that is not trusted, or to the leftmost if all are and `is_whole` says that no
// line comes before this one. Returns an enum forwarded.
GLOBAL_FUNC int read_forwarded_for(struct address *client, const struct policy *policy, const struct text *text,
                                   const struct span *value, bool is_whole) {
    if (!client || !policy || !text || !value) return FORWARDED_UNSURE;
    __u32 end = value->at + value->length;
    for (int hop = 0; hop < FORWARDED_HOPS_MAX; hop++) {
        __u32 at = entry_start(text, value->at, end);
        __u32 ipv4_at = at + (BEGINS(text, at, "::ffff:") ? 7 : 0);
        if (!read_ipv4(client, text, ipv4_at, end) && !read_ipv6(client, text, at, end)) break;
        if (at == value->at && is_whole) return FORWARDED_FIRST_HOP;
        end = at - 1 - (*text_at(text, at - 1) == ' ');
        if (at != value->at && *text_at(text, end) != ',') break;
        if (!(roles_of(policy, client) & ROLE_TRUSTED)) return FORWARDED_LATER_HOP;
        if (at == value->at) break;
    }
    return FORWARDED_UNSURE;
}

SHARED_END
