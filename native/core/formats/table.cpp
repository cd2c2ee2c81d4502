#include "core/formats/table.h"

#include "core/formats/ggml/format.h"
#include "core/formats/gguf/format.h"
#include "core/formats/mega/format.h"
#include "core/formats/numpy/format.h"
#include "core/formats/pytorch/format.h"
#include "core/formats/safetensors/format.h"
#include "core/formats/ztensor/format.h"

namespace tensorspan {
namespace {

using namespace std::string_view_literals;

/// Detection goes in this order. npz takes any zip archive, so it follows PyTorch, and safetensors has no magic number,
/// so it comes last.
constexpr const Format* kRows[] = {&kZTensor, &kMega, &kGguf, &kGgml, &kPyTorch, &kNpy, &kNpz, &kSafetensors};

/// A kind of file that people mistake for a checkpoint.
struct Foreign {
  std::string_view magic;
  std::string_view verdict;
};

constexpr Foreign kForeign[] = {
    {"algg", "it is a GGML LoRA adapter, which tensorspan does not read."},
    {"nsgg", "it is a saved llama.cpp session, which tensorspan does not read."},
    {"\x80\x02", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x03", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x04", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x05", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x89HDF", "it is an HDF5 file, which tensorspan does not read."},
    {"\x1f\x8b", "it is compressed with gzip. Unpack it first."},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd. Unpack it first."},
    {"\xfd\x37zXZ", "it is compressed with xz. Unpack it first."},
    {"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv,
     "it starts with zeros, as an unfinished download may. Try downloading it again."},
};

std::string_view describe_foreign(std::string_view start) {
  constexpr size_t kTarMagicOffset = 257;
  if (start.size() > kTarMagicOffset && start.substr(kTarMagicOffset).starts_with("ustar")) {
    return "it is a tar archive, which tensorspan does not read. Unpack it first; or if it is from a PyTorch that "
           "still saved that container, load it there and save it again.";
  }
  for (const Foreign& foreign : kForeign) {
    if (start.starts_with(foreign.magic)) return foreign.verdict;
  }
  return {};
}

}  // namespace

const FormatTable& formats() {
  static constexpr FormatTable kTable{.rows = kRows, .usual = kSafetensors, .describe_foreign = describe_foreign};
  return kTable;
}

}  // namespace tensorspan
