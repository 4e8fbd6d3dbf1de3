/* The choice of vector instructions. Write a kernel once, as an HL_KERNEL, and call it from one
 * wrapper for each HL_TARGET_*. All of them give the same bits. */
#ifndef HL_ISA_H
#define HL_ISA_H

typedef enum { HL_BASELINE, HL_AVX2, HL_AVX512, HL_ISA_COUNT } hl_isa;

#if defined(__GNUC__)
#define HL_KERNEL static inline __attribute__((always_inline))
#define HL_PREFETCH(address) __builtin_prefetch(address)
#else
#define HL_KERNEL static __forceinline
#define HL_PREFETCH(address) ((void)(address))
#endif

/* Promises that the passes of the next loop are independent, so that it can be vectorised. */
#if defined(__clang__)
#define HL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define HL_INDEPENDENT _Pragma("GCC ivdep")
#else
#define HL_INDEPENDENT __pragma(loop(ivdep))
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define HL_X86 1
#define HL_TARGET_AVX2 __attribute__((target("avx2")))
#define HL_TARGET_AVX512 __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw")))
#else
#define HL_X86 0
#define HL_TARGET_AVX2
#define HL_TARGET_AVX512
#endif

/* The widest set that this processor has. */
hl_isa hl_isa_supported(void);

/* The set that the variable HOLLER_ISA names, or else HL_ISA_COUNT. */
hl_isa hl_isa_named(void);

/* The set to use: the widest, or a narrower one if it is named. */
hl_isa hl_isa_chosen(void);

/* "baseline", "avx2" or "avx512". */
const char *hl_isa_name(hl_isa isa);

#endif
