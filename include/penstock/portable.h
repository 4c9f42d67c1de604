// What lets one header compile both as BPF C and as C++.
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
#define SHARED_BEGIN namespace penstock::shared {
#define SHARED_END }
#define INLINE inline
#define GLOBAL_FUNC inline
#else
#include <stdbool.h>
#include <stddef.h>
#define SHARED_BEGIN
#define SHARED_END
#define INLINE static inline __attribute__((always_inline))
// A global function. The verifier checks it once, apart from its callers, which is what keeps the programs inside
// its budget. In return a stage must return a scalar and check its pointers for null, and calls go at most 7 deep.
// A call is dear where returns are hardened, so some loops take their first turn inline, and further ones in a stage.
#define GLOBAL_FUNC __attribute__((noinline))
#define static_assert _Static_assert
#endif

SHARED_BEGIN

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "text is scanned as little-endian words");

// Text is read and written a word at a time, so every buffer is this much longer than its longest content.
enum { WORD = 8, SLACK = 64 };

#define EVERY_BYTE(byte) (0x0101010101010101ULL * (byte))
#define SECOND_US 1000000ULL

// Hides a value's history from the compiler, which would otherwise drop a bound that only the verifier needs.
INLINE __u64 opaque(__u64 value) {
#ifndef __cplusplus
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// A copy for a loop's condition. The verifier would otherwise learn the value from each way out of the loop, and check
// all that follows once for each.
INLINE __u64 unlinked(__u64 value) {
#ifndef __cplusplus
    asm volatile("%0 |= 0" : "+r"(value));
#endif
    return value;
}

// Has what was stored read from memory again, where the verifier knows nothing of it and so has fewer cases to check.
INLINE void forget_stored(void) { asm volatile("" ::: "memory"); }

// `index` itself for index < size (a power of two), in a form that the verifier can bound.
INLINE __u64 within(__u64 index, __u64 size) { return opaque(opaque(index) & (size - 1)); }

// `length` itself for 1 <= length <= limit (a power of two), likewise.
INLINE __u64 bounded(__u64 length, __u64 limit) { return within(length - 1, limit) + 1; }

INLINE __u64 smaller(__u64 a, __u64 b) { return a < b ? a : b; }
INLINE __u64 larger(__u64 a, __u64 b) { return a > b ? a : b; }
INLINE __u64 divide_up(__u64 a, __u64 b) { return (a + b - 1) / b; }

// For BPF, clang turns a memcpy of unknown alignment into single bytes.
INLINE __u64 load_word(const void *from) {
#ifdef __cplusplus
    __u64 word = 0;
    __builtin_memcpy(&word, from, WORD);
    return word;
#else
    return *(const __u64 *)from;
#endif
}

INLINE void store_word(void *to, __u64 word) {
#ifdef __cplusplus
    __builtin_memcpy(to, &word, WORD);
#else
    *(__u64 *)to = word;
#endif
}

INLINE void copy_words(char *to, const char *from, __u64 size) {
#pragma unroll
    for (__u64 i = 0; i < size; i += WORD) store_word(to + i, load_word(from + i));
}

// The first `count` bytes of a word, followed by zeros.
INLINE __u64 first_bytes(__u64 word, __u64 count) { return count >= WORD ? word : word & ((1ULL << (count * 8)) - 1); }

// Word `index` of a string literal, as a constant.
#define LITERAL_WORD(literal, index) literal_word(literal "\0\0\0\0\0\0\0", index)

INLINE __u64 literal_word(const char *padded, __u64 index) {
    __u64 word = 0;
    __builtin_memcpy(&word, padded + index * WORD, WORD);
    return word;
}

// The index of the first byte whose top bit is set in `flags`, which must have one. BPF has no instruction for it.
INLINE __u64 first_flagged(__u64 flags) { return (((flags & -flags) >> 7) * 0x0001020304050607ULL) >> 56; }

// Flags the bytes from `low` to `high`. Exact for a word of ASCII.
INLINE __u64 flag_range(__u64 word, __u8 low, __u8 high) {
    return (word + EVERY_BYTE(0x80 - low)) & ~(word + EVERY_BYTE(0x7f - high)) & EVERY_BYTE(0x80);
}

// Flags the bytes equal to `byte`. Only the first flag is exact.
INLINE __u64 flag_byte(__u64 word, __u8 byte) {
    word ^= EVERY_BYTE(byte);
    return (word - EVERY_BYTE(1)) & ~word & EVERY_BYTE(0x80);
}

INLINE __u64 lower_case(__u64 word) { return word | (flag_range(word & EVERY_BYTE(0x7f), 'A', 'Z') & ~word) >> 2; }

// Scatters the bits of a number. For table positions, never for secrets.
INLINE __u64 scramble(__u64 value) {
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9ULL;
    return value ^ value >> 32;
}

struct span {
    __u16 at, length;
};

SHARED_END
