#include "core/formats/table.h"

#include "core/formats/foreign/foreign.h"
#include "core/formats/ggml/format.h"
#include "core/formats/gguf/format.h"
#include "core/formats/mega/format.h"
#include "core/formats/numpy/format.h"
#include "core/formats/pytorch/distributed/format.h"
#include "core/formats/pytorch/format.h"
#include "core/formats/safetensors/format.h"
#include "core/formats/ztensor/format.h"

namespace tensorspan {
namespace {

/// Detection goes in this order. npz takes any zip archive, so it follows PyTorch, and safetensors has no magic number,
/// so it comes last.
constexpr const Format* kRows[] = {&kZTensor, &kMega, &kGguf, &kGgml,       &kPyTorchDistributed,
                                   &kPyTorch, &kNpy,  &kNpz,  &kSafetensors};

}  // namespace

const FormatTable& formats() {
  static constexpr FormatTable kTable{.rows = kRows, .usual = kSafetensors, .describe_foreign = foreign::describe_file};
  return kTable;
}

}  // namespace tensorspan
