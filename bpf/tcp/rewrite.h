// Writes edited headers and payloads back into a packet, with checksums that are right in every offload mode.
#pragma once

#include "bpf/tcp/packet.h"

enum { SUM_BLOCK = 512, SUM_BLOCKS_MAX = 129 };

// bpf_csum_diff takes no more than this on Linux 6.1.
struct sum_block {
    __u8 bytes[SUM_BLOCK + WORD];
} __attribute__((aligned(8)));

// For a buffer that may have held a token.
INLINE void wipe(struct text *text, __u64 length) {
    for (__u64 i = 0; i < TEXT_MAX && i < unlinked(length); i += SLACK) {
#pragma unroll
        for (__u64 word = 0; word < SLACK; word += WORD) store_word(&text->bytes[i + word], 0);
    }
}

INLINE __u16 fold(__u64 sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    for (int i = 0; i < 3; i++) sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

INLINE __u32 checksum_at(const struct packet *p) { return p->tcp_at + offsetof(struct tcphdr, check); }

INLINE bool store_headers(struct __sk_buff *skb, struct packet *p) {
    return bpf_skb_store_bytes(skb, 0, ethernet(p), bounded(payload_at(p), HEADERS_MAX), 0);
}

INLINE __u16 pseudo_header_sum(struct packet *p) {
    __u64 sum = bpf_htons(IPPROTO_TCP) + (__u64)bpf_htonl(p->tcp_length + p->length);
    if (!p->is_ipv6) return fold(sum + p->headers.v4.ip.saddr + p->headers.v4.ip.daddr);
    for (int i = 0; i < 4; i++) sum += (__u64)ipv6_source(p)->words[i] + ipv6_destination(p)->words[i];
    return fold(sum);
}

// For a packet from this host's own TCP, which leaves all but its stateless resets for the device to finish.
INLINE void note_own_checksum(struct packet *p) { p->is_surely_partial = tcp_of(p)->check == pseudo_header_sum(p); }

// For when the payload is unchanged, and any new addresses have the same sum as the old. Returns whether it failed.
INLINE bool write_headers(struct __sk_buff *skb, struct packet *p) {
    if (p->is_surely_partial) return store_headers(skb, p);
    __u32 change = fold(sum_tcp_header(p) + (__u16)~fold(p->header_sum));
    return store_headers(skb, p) || bpf_l4_csum_replace(skb, checksum_at(p), 0, change, 0);
}

GLOBAL_FUNC int sum_block(struct __sk_buff *skb, struct sum_block *block, __u32 at, __u32 end) {
    if (!block) return 0;
    __u64 length = bounded(smaller(end - at, SUM_BLOCK), SUM_BLOCK);
    bpf_skb_load_bytes(skb, at, block->bytes, length);
    store_word(&block->bytes[length], 0);
    return fold((__u32)bpf_csum_diff(NULL, 0, (__be32 *)block->bytes, (length + 3) & ~3ULL, 0));
}

GLOBAL_FUNC int sum_segment(struct __sk_buff *skb, const struct packet *p, struct sum_block *block) {
    if (!p) return 0;
    __u64 sum = 0;
    for (__u32 i = 0; i < SUM_BLOCKS_MAX && i * SUM_BLOCK < unlinked(p->tcp_length + p->length); i++) {
        sum += (__u16)sum_block(skb, block, p->tcp_at + i * SUM_BLOCK, payload_at(p) + p->length);
    }
    if (block) __builtin_memset(block, 0, sizeof(*block));
    return fold(sum);
}

// Whether the device is to finish the checksum, in which case the field holds only the pseudo-header's sum. No helper
// says so, but this one leaves the field alone exactly then. Otherwise the field no longer equals p's.
INLINE bool is_checksum_partial(struct __sk_buff *skb, struct packet *p) {
    __u16 now = 0;
    bpf_l4_csum_replace(skb, checksum_at(p), 0, 1, sizeof(now));
    bpf_skb_load_bytes(skb, checksum_at(p), &now, sizeof(now));
    return now == tcp_of(p)->check;
}

// A packet that fails this has been spoilt further and must be dropped.
INLINE bool is_intact(struct __sk_buff *skb, struct packet *p, struct sum_block *block) {
    __u16 pseudo = pseudo_header_sum(p);
    return tcp_of(p)->check == pseudo || bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) >= 0 ||
           fold(pseudo + (__u16)sum_segment(skb, p, block)) == 0xffff || is_checksum_partial(skb, p);
}

// For a packet whose checksum field holds the pseudo-header's sum. Returns whether it failed.
GLOBAL_FUNC int finish_checksum(struct __sk_buff *skb, struct packet *p, struct sum_block *block) {
    if (!p) return true;
    if (is_checksum_partial(skb, p)) return false;
    __u16 check = tcp_of(p)->check;
    bpf_skb_store_bytes(skb, checksum_at(p), &check, sizeof(check), 0);
    check = ~sum_segment(skb, p, block);
    return bpf_skb_store_bytes(skb, checksum_at(p), &check, sizeof(check), 0) != 0;
}

// Gives the headers fresh lengths after a change of payload, and the checksum field the pseudo-header's sum.
INLINE void refresh_headers(struct packet *p) {
    __u32 segment_length = p->tcp_length + p->length;
    if (p->is_ipv6) {
        p->headers.v6.ip.payload_len = segment_length > 0xffff ? 0 : bpf_htons(segment_length);
    } else {
        struct iphdr *ip = &p->headers.v4.ip;
        const __u32 *words = (const __u32 *)ip;
        ip->tot_len = segment_length + sizeof(*ip) > 0xffff ? 0 : bpf_htons(segment_length + sizeof(*ip));
        ip->check = 0;
        ip->check = ~fold((__u64)words[0] + words[1] + words[2] + words[3] + words[4]);
    }
    tcp_of(p)->check = pseudo_header_sum(p);
}

// Writes the headers after a change to part of the payload. Returns whether it failed.
INLINE bool finish_packet(struct __sk_buff *skb, struct packet *p, struct sum_block *block) {
    refresh_headers(p);
    return store_headers(skb, p) || (!p->is_surely_partial && finish_checksum(skb, p, block));
}

// Resizing makes one segment of a GSO packet, so the new length must fit the MSS.
INLINE long resize_payload(struct __sk_buff *skb, struct packet *p, __u32 length) {
    p->length = length;
    return bpf_skb_change_tail(skb, payload_at(p) + length, 0);
}

// These two return whether they failed. The lengths are 1 to TEXT_MAX, and a text's are taken from its start.
INLINE bool store_payload(struct __sk_buff *skb, const struct packet *p, const struct text *text, __u32 length) {
    return bpf_skb_store_bytes(skb, payload_at(p), text->bytes, bounded(length, TEXT_MAX), 0);
}

// Reads the payload's first bytes, and leaves a zero after them.
INLINE bool load_payload(struct __sk_buff *skb, const struct packet *p, struct text *text, __u32 length) {
    __u64 size = bounded(length, TEXT_MAX);
    text->length = size;
    store_word(&text->bytes[size], 0);
    return bpf_skb_load_bytes(skb, payload_at(p), text->bytes, size);
}

// A payload with room before it for the headers, so that one helper call writes the whole packet.
struct draft {
    char headers[HEADERS_MAX];
    struct text payload;
};

// The last `length` bytes of the draft's headers.
INLINE char *draft_tail(struct draft *draft, __u64 length) {
    return (char *)draft + within(HEADERS_MAX - length, HEADERS_MAX);
}

INLINE void draft_headers(struct draft *draft, const struct packet *p) {
    const __u64 shortest = offsetof(struct headers, options) / WORD * WORD;
    const char *from = (const char *)&p->headers;
    __u64 length = offsetof(struct headers, tcp) + p->tcp_length;
    char *to = draft_tail(draft, length);
    copy_words(to, from, shortest);
    for (__u64 i = shortest; i < HEADERS_MAX - WORD && i < unlinked(length); i += sizeof(__u32)) {
        *(__u32 *)(to + i) = *(const __u32 *)(from + i);
    }
}

// The sum of the draft's TCP header and payload.
INLINE __u16 sum_draft(struct draft *draft, __u32 tcp_length, __u32 length) {
    const char *segment = draft_tail(draft, tcp_length);
    __u64 whole = (tcp_length + length) & ~(WORD - 1ULL), sum = 0, high = 0;
    for (__u64 i = 0; i < TEXT_MAX && i < unlinked(whole); i += WORD) {
        sum += load_word(segment + i);
        high += load_word(segment + i) >> 32;
    }
    __u64 last = first_bytes(load_word(segment + within(whole, TEXT_MAX)), (tcp_length + length) % WORD);
    return fold(sum - (high << 32) + high + (last & 0xffffffff) + (last >> 32));
}

// Makes the draft's first `length` bytes, if any, the whole payload. Returns whether it failed.
INLINE bool write_draft(struct __sk_buff *skb, struct packet *p, struct draft *draft, __u32 length) {
    if (payload_at(p) + length > TEXT_MAX || resize_payload(skb, p, length)) return true;
    refresh_headers(p);
    draft_headers(draft, p);
    if (bpf_skb_store_bytes(skb, 0, draft_tail(draft, payload_at(p)), bounded(payload_at(p) + length, TEXT_MAX), 0))
        return true;
    if (p->is_surely_partial) return false;
    // The helper leaves the field alone if the device is to finish the checksum, and otherwise this completes it.
    __u32 change = fold(tcp_of(p)->check + sum_draft(draft, p->tcp_length, length));
    return bpf_l4_csum_replace(skb, checksum_at(p), 0, change, 0);
}

// write_draft as a call, for the rarer packets.
GLOBAL_FUNC int replace_payload(struct __sk_buff *skb, struct packet *p, struct draft *draft, __u32 length) {
    return !p || !draft || write_draft(skb, p, draft, length);
}
