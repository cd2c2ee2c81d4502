#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/base/task.h"
#include "core/item/item.h"

/// These are ggml's block types. A quantized tensor is an `Item` with the quantized layout, a type's name for its
/// dtype, a shape that counts elements, and one contiguous uint8 part, "data", of shape [..., bytes in a row]. Rows are
/// whole blocks.
namespace tensorspan {

struct QuantType {
  /// The name is in lower case: "q4_0", "q4_k", "iq4_nl", and "f16" and "f32", whose blocks are single elements.
  std::string_view name;
  uint32_t ggml_id;
  size_t block_length;
  size_t block_bytes;
  /// Each function works on whole blocks, which need not be aligned, and is null for a type that lacks it.
  void (*dequantize)(const std::byte* blocks, float* out, size_t block_count);
  void (*quantize)(const float* in, std::byte* blocks, size_t block_count);
  /// This is the largest magnitude that the scales of `quantize` reach. 0 for a type that takes any float, NaN
  /// included.
  float largest;
};

/// Gives every block type that ggml has, also those that are only carried.
std::span<const QuantType> quant_types();
const QuantType* find_quant_type(std::string_view name);
const QuantType* find_quant_type(uint32_t ggml_id);
/// Gives the same type with a `quantize` whose blocks decode to the same values as ggml's. For a K type that is slower,
/// and leaves a larger squared error.
const QuantType& with_ggml_encoding(const QuantType& type);

/// Gives the shape of the data of a tensor of `shape`. Throws `Code::Shape`, with a message fragment, unless its rows
/// are whole blocks.
Dims packed_shape(const QuantType& type, Dims shape);

/// Throws a message fragment unless `item` is a quantized tensor whose data fits its shape.
const QuantType& check_quantized(const Item& item);
/// Throws `Code::Shape` or `Code::DType`, with a message fragment, unless the parts of an item of any layout fit its
/// description.
void check_item(const Item& item);

/// Results are in shared memory, or with `is_shared` false in private memory. All are threaded and thread-safe.
/// `source` has any real float dtype and any strides. A value that the type cannot hold throws.
Item quantize(const Tensor& source, std::string_view type, bool is_shared = true, Task* task = nullptr);
/// Decodes an item to float32.
Tensor dequantize(const Item& item, bool is_shared = true, Task* task = nullptr);
/// Decodes only the positions `indices` of the first dim, whose place their shape takes. Negative ones count from the
/// end.
Tensor dequantize_rows(const Item& item, const Tensor& indices, bool is_shared = true);
/// Gives x [..., k] times the transpose of `weights` [n, k], as float32 [..., n], computed on the packed blocks.
Tensor matmul_t(const Item& weights, const Tensor& x, bool is_shared = true);

}  // namespace tensorspan
