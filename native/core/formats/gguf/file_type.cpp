#include "core/formats/gguf/file_type.h"

#include <algorithm>

#include "core/quant/mixes.h"
#include "core/quant/quant.h"
#include "core/value/typed.h"

namespace tensorspan::gguf {
namespace {

struct FileType {
  std::string_view dtype;
  uint32_t id;
};
/// llama.cpp's numbers, which are not those of the tensor types. Of its mixes for a K type, "S" is the purest.
constexpr FileType kFileTypes[] = {
    {"float32", 0}, {"float16", 1}, {"q4_0", 2},    {"q4_1", 3},    {"q8_0", 7},    {"q5_0", 8},      {"q5_1", 9},
    {"q2_k", 10},   {"q3_k", 11},   {"q4_k", 14},   {"q5_k", 16},   {"q6_k", 18},   {"bfloat16", 32}, {"q2_k_s", 21},
    {"q3_k_s", 11}, {"q3_k_m", 12}, {"q3_k_l", 13}, {"q4_k_s", 14}, {"q4_k_m", 15}, {"q5_k_s", 16},   {"q5_k_m", 17}};

constexpr std::string_view kFileTypeKey = "general.file_type";
constexpr std::string_view kVersionKey = "general.quantization_version";
constexpr uint32_t kQuantizationVersion = 2;

}  // namespace

void set_file_type(Value& metadata, std::string_view dtype, bool is_target) {
  if (!is_target && metadata.find(kFileTypeKey) == nullptr) return;
  const FileType* type = std::ranges::find(kFileTypes, dtype, &FileType::dtype);
  if (type == std::end(kFileTypes)) {
    metadata.take(kFileTypeKey);
  } else {
    metadata.set(kFileTypeKey, typed_uint(type->id, DType::UInt32));
  }
  const bool is_mix = std::ranges::count(kQuantMixes, dtype, &QuantMix::name) > 0;
  if (is_mix || find_quant_type(dtype) != nullptr)
    metadata.set(kVersionKey, typed_uint(kQuantizationVersion, DType::UInt32));
}

}  // namespace tensorspan::gguf
