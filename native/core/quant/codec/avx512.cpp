#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#define TENSORSPAN_FOR_AVX512 1
#include "core/quant/codec/kernels.h"

namespace tensorspan::quant {

constinit const Codecs kAvx512Codecs{kRows, is_within};

}  // namespace tensorspan::quant
#endif
