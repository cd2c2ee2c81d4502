#pragma once

#include "core/cpu/isa.h"

// Some headers hold kernels that are written once and compiled for each instruction set, by one source file for each.
// That source defines TENSORSPAN_FOR_AVX2, TENSORSPAN_FOR_AVX512 or, for portable code, neither, before it includes
// them. Each header puts its code after its includes, between the two macros below, and in an unnamed namespace.
#if defined(TENSORSPAN_FOR_AVX512)
#define TENSORSPAN_BEGIN_KERNELS TENSORSPAN_BEGIN_AVX512
#define TENSORSPAN_END_KERNELS TENSORSPAN_END_TARGET
#elif defined(TENSORSPAN_FOR_AVX2)
#define TENSORSPAN_BEGIN_KERNELS TENSORSPAN_BEGIN_AVX2
#define TENSORSPAN_END_KERNELS TENSORSPAN_END_TARGET
#else
#define TENSORSPAN_FOR_PORTABLE 1
#define TENSORSPAN_BEGIN_KERNELS
#define TENSORSPAN_END_KERNELS
#endif
