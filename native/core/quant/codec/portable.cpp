#include "core/quant/codec/kernels.h"

namespace tensorspan::quant {

constinit const Codecs kPortableCodecs{kRows, is_within};

}  // namespace tensorspan::quant
