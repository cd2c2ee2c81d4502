#include <vector>

#include "core/checkpoint/format.h"
#include "core/formats/ggml/format.h"
#include "core/formats/gguf/format.h"
#include "core/formats/mega/format.h"
#include "core/formats/numpy/format.h"
#include "core/formats/pytorch/format.h"
#include "core/formats/safetensors/format.h"
#include "core/formats/ztensor/format.h"

namespace tensorspan {

std::span<const Format> formats() {
  // Detection goes in this order, so safetensors, which has no magic number, comes last.
  static const std::vector<Format> kFormats{kZTensor, kMega, kGguf, kGgml, kPyTorch, kNpy, kNpz, kSafetensors};
  return kFormats;
}

}  // namespace tensorspan
