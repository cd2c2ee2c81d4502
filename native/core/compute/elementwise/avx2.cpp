#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#define TENSORSPAN_FOR_AVX2 1
#include "core/compute/elementwise/table.h"

namespace tensorspan::elementwise {

constinit const Operations kAvx2Operations{kUnary, kBinary};

}  // namespace tensorspan::elementwise
#endif
