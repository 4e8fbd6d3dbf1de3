/* Small steps on doubles that vectorise, where the C library's do not. */
#ifndef HL_BITS_H
#define HL_BITS_H

#include <stdint.h>
#include <string.h>

#include "isa.h"

HL_KERNEL uint64_t hl_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

HL_KERNEL double hl_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Both give `b` if either is NaN. */
HL_KERNEL double hl_min(double a, double b) { return a < b ? a : b; }

HL_KERNEL double hl_max(double a, double b) { return a > b ? a : b; }

#endif
