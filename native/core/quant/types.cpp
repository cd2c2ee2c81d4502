#include <array>
#include <limits>

#include "core/base/error.h"
#include "core/quant/codec/codec.h"
#include "core/tensor/label.h"

namespace tensorspan {

const quant::Codecs& quant::active_codecs() {
#ifdef TENSORSPAN_X86
  if (active_isa() == Isa::Avx512) return kAvx512Codecs;
  if (active_isa() == Isa::Avx2) return kAvx2Codecs;
#endif
  return kPortableCodecs;
}

namespace {

using namespace quant;

constexpr QuantType row(std::string_view name, uint32_t id, size_t length, size_t bytes, float largest = 0) {
  return {name, id, length, bytes, nullptr, nullptr, largest};
}

template <typename Block>
constexpr QuantType row(std::string_view name, uint32_t id, float largest = 0) {
  return row(name, id, Block::kLength, sizeof(Block), largest);
}

constexpr std::array kTypes = {
    row("f32", 0, 1, 4),
    row("f16", 1, 1, 2),
    row<BlockQ4_0>("q4_0", 2, 8 * kLargestHalf),
    row<BlockQ4_1>("q4_1", 3, kLargestHalf),
    row<BlockQ5_0>("q5_0", 6, 16 * kLargestHalf),
    row<BlockQ5_1>("q5_1", 7, kLargestHalf),
    row<BlockQ8_0>("q8_0", 8, 127 * kLargestHalf),
    row<BlockQ8_1>("q8_1", 9, 127 * kLargestHalf),
    row<BlockQ2K>("q2_k", 10, 15 * kLargestHalf),
    row<BlockQ3K>("q3_k", 11, 4 * 32 * kLargestHalf),
    row<BlockQ4K>("q4_k", 12, 63 * kLargestHalf),
    row<BlockQ5K>("q5_k", 13, 63 * kLargestHalf),
    row<BlockQ6K>("q6_k", 14, 32 * 128 * kLargestHalf),
    row<BlockQ8K>("q8_k", 15, std::numeric_limits<float>::max() / 2),
    row("iq2_xxs", 16, 256, 66),
    row("iq2_xs", 17, 256, 74),
    row("iq3_xxs", 18, 256, 98),
    row("iq1_s", 19, 256, 50),
    row<BlockIq4Nl>("iq4_nl", 20),
    row("iq3_s", 21, 256, 110),
    row("iq2_s", 22, 256, 82),
    row<BlockIq4Xs>("iq4_xs", 23),
    row("iq1_m", 29, 256, 56),
    row<BlockTq1_0>("tq1_0", 34),
    row<BlockTq2_0>("tq2_0", 35),
    row<BlockMxfp4>("mxfp4", 39),
    row("nvfp4", 40, 64, 36),
    row("q1_0", 41, 128, 18),
    row("q2_0", 42, 64, 18),
};

auto with_codecs(bool is_as_ggml) {
  auto types = kTypes;
  for (const Codec& codec : active_codecs().rows) {
    QuantType& type = *std::ranges::find(types, codec.name, &QuantType::name);
    type.dequantize = codec.dequantize;
    type.quantize = is_as_ggml && codec.quantize_as_ggml ? codec.quantize_as_ggml : codec.quantize;
  }
  return types;
}

template <typename Key>
const QuantType* find_by(Key QuantType::* field, Key key) {
  const std::span<const QuantType> types = quant_types();
  const auto found = std::ranges::find(types, key, field);
  return found == types.end() ? nullptr : &*found;
}

}  // namespace

std::span<const QuantType> quant_types() {
  static const auto types = with_codecs(false);
  return types;
}

const QuantType& with_ggml_encoding(const QuantType& type) {
  static const auto types = with_codecs(true);
  return *std::ranges::find(types, type.ggml_id, &QuantType::ggml_id);
}

const QuantType* find_quant_type(std::string_view name) { return find_by(&QuantType::name, name); }
const QuantType* find_quant_type(uint32_t ggml_id) { return find_by(&QuantType::ggml_id, ggml_id); }

Dims packed_shape(const QuantType& type, Dims shape) {
  element_count(shape, DType::Float32);
  if (shape.empty()) fail(Code::Shape, "it has no dims, and so no row to divide into blocks.");
  const auto length = static_cast<int64_t>(type.block_length);
  if (shape.back() % length != 0) {
    fail(Code::Shape, "its rows have ", shape.back(), " elements, which is not a multiple of the ", length,
         " in a block of ", type.name, ".");
  }
  shape.back() = shape.back() / length * static_cast<int64_t>(type.block_bytes);
  return shape;
}

const QuantType& check_quantized(const Item& item) {
  if (item.layout != layout::kQuantized) fail(Code::DType, "it is ", quote(item.layout), ", not quantized.");
  const QuantType* type = find_quant_type(item.dtype);
  if (type == nullptr) fail(Code::DType, quote(item.dtype), " is not a quantized type.");
  const Dims wanted = packed_shape(*type, item.shape);
  const Tensor* data = item.find("data");
  if (data == nullptr || item.parts.size() != 1 || !item.parts[0].type.empty()) {
    fail(Code::Shape, "a quantized tensor has the one part \"data\".");
  }
  if (data->dtype() != DType::UInt8 || data->shape() != wanted) {
    fail(data->dtype() != DType::UInt8 ? Code::DType : Code::Shape, "the blocks of ", type->name, to_string(item.shape),
         " are uint8", to_string(wanted), ", not ", dtype_and_shape(*data), ".");
  }
  if (!data->is_contiguous()) fail(Code::Shape, "its blocks are not contiguous.");
  return *type;
}

void check_item(const Item& item) {
  if (item.layout == layout::kQuantized) return void(check_quantized(item));
  item.is_sparse() ? check_sparse(item) : check_dense_or_foreign(item);
}

}  // namespace tensorspan
