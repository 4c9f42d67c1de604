// The macros and word-at-a-time helpers that let one header compile both as BPF C and as C++.
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
#define SHARED_BEGIN namespace penstock::shared {
#define SHARED_END }
#define INLINE inline
#define GLOBAL_FUNC inline
#define POWER_OF_TWO(size)
#else
#include <stdbool.h>
#include <stddef.h>
#define SHARED_BEGIN
#define SHARED_END
#define INLINE static inline __attribute__((always_inline))
// A global subprogram. The verifier checks it once, apart from its callers, which keeps the programs within its budget
// of instructions. In return it must return a scalar and check its pointers for null, and calls nest at most 7 deep. A
// call is slow where returns are hardened against speculation, so some loops run their first turn inline, and call a
// subprogram named *_further_* for the rest.
#define GLOBAL_FUNC __attribute__((noinline))
// A static subprogram. Unlike a global one it can take any pointer, such as one to a map value with a spin lock. Unlike
// an inline function, its locals take stack only while it runs.
#define STATIC_FUNC static __attribute__((noinline))
// Fails the build at any call where the argument `size` is not a constant power of two.
#define POWER_OF_TWO(size) __attribute__((enable_if((size) && !((size) & ((size) - 1)), "needs a power of two")))
#define static_assert _Static_assert
#endif

SHARED_BEGIN

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "text is scanned as little-endian words");

// Text is read and written a word at a time, which can overrun its end. So every buffer has SLACK bytes to spare.
enum { WORD = 8, SLACK = 64 };

#define EVERY_BYTE(byte) (0x0101010101010101ULL * (byte))
#define SECOND_US 1000000ULL

// Hides a value's origin from the compiler, which would otherwise remove a bounds check that only the verifier needs.
INLINE __u64 opaque(__u64 value) {
#ifndef __cplusplus
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// A copy that the verifier does not link to the original, for use in a loop's condition. The verifier would otherwise
// learn the original's value from each way out of the loop, and check all that follows once for each.
INLINE __u64 unlinked_copy(__u64 value) {
#ifndef __cplusplus
    asm volatile("%0 |= 0" : "+r"(value));
#endif
    return value;
}

// Makes the compiler reload stored values. The verifier knows nothing of what is loaded from a map, and so has fewer
// cases to check.
INLINE void compiler_barrier(void) { asm volatile("" ::: "memory"); }

// Returns `index`, which must be below `size`, masked so that the verifier can see that it is.
INLINE __u64 within(__u64 index, __u64 size) POWER_OF_TWO(size) { return opaque(opaque(index) & (size - 1)); }

// Returns `length`, which must be from 1 to `limit`, masked likewise.
INLINE __u64 bounded(__u64 length, __u64 limit) POWER_OF_TWO(limit) {
    return opaque(opaque(length - 1) & (limit - 1)) + 1;
}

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

// Text is searched eight bytes at a time: each flag_* function sets the top bit of every byte that matches. This
// returns the index of the first such byte, of which there must be one. BPF has no instruction to count zero bits.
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

// Mixes the bits of a number. Good enough for hash tables, but not for secrets.
INLINE __u64 scramble(__u64 value) {
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9ULL;
    return value ^ value >> 32;
}

struct span {
    __u16 at, length;
};

SHARED_END
