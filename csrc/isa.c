#include "isa.h"

#include <stdlib.h>
#include <string.h>

hl_isa hl_isa_supported(void) {
#if HL_X86
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return HL_AVX512;
    if (__builtin_cpu_supports("avx2")) return HL_AVX2;
#endif
    return HL_BASELINE;
}

hl_isa hl_isa_named(void) {
    const char *wanted = getenv("HOLLER_ISA");
    for (hl_isa isa = HL_BASELINE; wanted && isa < HL_ISA_COUNT; isa++)
        if (strcmp(wanted, hl_isa_name(isa)) == 0) return isa;
    return HL_ISA_COUNT;
}

hl_isa hl_isa_chosen(void) {
    const hl_isa widest = hl_isa_supported(), named = hl_isa_named();
    return named < widest ? named : widest;
}

const char *hl_isa_name(hl_isa isa) {
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    return names[isa];
}
