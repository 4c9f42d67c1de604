// Computes and checks TCP checksums.
//
// With checksum offload, a packet's checksum is "partial": the field holds only the sum of the pseudo-header, and the
// device adds the rest. An edit must leave a partial checksum partial, and a complete one complete.
#pragma once

#include "bpf/tcp/packet.h"

enum { SUM_BLOCK = 512, SUM_BLOCKS_MAX = 129 };

// Scratch memory for bpf_csum_diff, which takes at most 512 bytes on Linux 6.1.
struct sum_block {
    __u8 bytes[SUM_BLOCK + WORD];
} __attribute__((aligned(8)));

// Reduces a sum to 16 bits, in one's complement arithmetic.
INLINE __u16 fold(__u64 sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    for (int i = 0; i < 3; i++) sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

INLINE __u32 checksum_at(const struct packet *p) { return p->tcp_at + offsetof(struct tcphdr, check); }

INLINE __u16 pseudo_header_sum(struct packet *p) {
    __u64 sum = bpf_htons(IPPROTO_TCP) + (__u64)bpf_htonl(p->tcp_length + p->length);
    if (!p->is_ipv6) return fold(sum + p->headers.v4.ip.saddr + p->headers.v4.ip.daddr);
    for (int i = 0; i < 4; i++) sum += (__u64)ipv6_source(p)->words[i] + ipv6_destination(p)->words[i];
    return fold(sum);
}

// Only for a packet from this host's own TCP, whose checksums are all partial except those of resets with no socket.
INLINE void detect_partial_checksum(struct packet *p) {
    p->is_surely_partial = tcp_of(p)->check == pseudo_header_sum(p);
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
    for (__u32 i = 0; i < SUM_BLOCKS_MAX && i * SUM_BLOCK < unlinked_copy(p->tcp_length + p->length); i++) {
        sum += (__u16)sum_block(skb, block, p->tcp_at + i * SUM_BLOCK, payload_at(p) + p->length);
    }
    if (block) __builtin_memset(block, 0, sizeof(*block));
    return fold(sum);
}

// No helper tells whether a checksum is partial. But bpf_l4_csum_replace leaves the field alone exactly when it is, so
// we ask it to add 1 and look. A complete checksum is spoilt by this, and the caller must write it again.
INLINE bool is_checksum_partial(struct __sk_buff *skb, struct packet *p) {
    __u16 now = 0;
    bpf_l4_csum_replace(skb, checksum_at(p), 0, 1, sizeof(now));
    bpf_skb_load_bytes(skb, checksum_at(p), &now, sizeof(now));
    return now == tcp_of(p)->check;
}

// The test itself changes a packet that fails it, so such a packet must be dropped.
INLINE bool has_valid_checksum(struct __sk_buff *skb, struct packet *p, struct sum_block *block) {
    __u16 pseudo = pseudo_header_sum(p);
    return tcp_of(p)->check == pseudo || bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) >= 0 ||
           fold(pseudo + (__u16)sum_segment(skb, p, block)) == 0xffff || is_checksum_partial(skb, p);
}

// For a packet whose checksum field holds the pseudo-header's sum: completes the checksum, unless the device will.
GLOBAL_FUNC int finish_checksum(struct __sk_buff *skb, struct packet *p, struct sum_block *block) {
    if (!p) return false;
    if (is_checksum_partial(skb, p)) return true;
    __u16 check = tcp_of(p)->check;
    bpf_skb_store_bytes(skb, checksum_at(p), &check, sizeof(check), 0);
    check = ~sum_segment(skb, p, block);
    return bpf_skb_store_bytes(skb, checksum_at(p), &check, sizeof(check), 0) == 0;
}
