#include "core/formats/gguf/tensors.h"

#include "core/codec/shuffle.h"
#include "core/quant/quant.h"

namespace tensorspan::gguf {
namespace {

struct PlainType {
  uint32_t id;
  DType dtype;
};
constexpr PlainType kPlainTypes[] = {{0, DType::Float32},  {1, DType::Float16},  {24, DType::Int8},
                                     {25, DType::Int16},   {26, DType::Int32},   {27, DType::Int64},
                                     {28, DType::Float64}, {30, DType::BFloat16}};

/// A run of `size` bytes in a block, which holds numbers of `width` bytes.
struct Field {
  size_t offset = 0;
  size_t size = 0;
  size_t width = 2;
};
struct Swapping {
  std::string_view type;
  Field fields[2];
};
/// All that has a byte order, in the types whose blocks are known here.
constexpr Swapping kSwappings[] = {
    {"q4_0", {{0, 2}, {}}},   {"q4_1", {{0, 4}, {}}},   {"q5_0", {{0, 2}, {2, 4, 4}}}, {"q5_1", {{0, 4}, {4, 4, 4}}},
    {"q8_0", {{0, 2}, {}}},   {"q8_1", {{0, 4}, {}}},   {"q2_k", {{80, 4}, {}}},       {"q3_k", {{108, 2}, {}}},
    {"q4_k", {{0, 4}, {}}},   {"q5_k", {{0, 4}, {}}},   {"q6_k", {{208, 2}, {}}},      {"q8_k", {{0, 4, 4}, {260, 32}}},
    {"iq4_nl", {{0, 2}, {}}}, {"iq4_xs", {{0, 4}, {}}}, {"tq1_0", {{52, 2}, {}}},      {"tq2_0", {{64, 2}, {}}},
    {"q1_0", {{0, 2}, {}}},   {"q2_0", {{0, 2}, {}}},   {"mxfp4", {{}, {}}},           {"nvfp4", {{}, {}}},
};

void swap_blocks_on_reading(Entry& entry, const TensorType& type) {
  const Swapping* swapping = std::ranges::find(kSwappings, type.name, &Swapping::type);
  if (swapping == std::end(kSwappings)) {
    entry.refusal = "the file is big-endian, and tensorspan cannot swap the bytes of " + entry.dtype + " blocks.";
    return;
  }
  // A part that has pieces is read into memory, not mapped.
  entry.parts[0].pieces = [](const StoredPart& part) {
    return std::vector<Piece>{{part.offset, part.stored_size, part.stored_size, false, 0, {}}};
  };
  entry.assemble = [swapping, step = type.block_bytes](Item& item) {
    const Tensor& data = item.parts[0].tensor;
    for (size_t block = 0; block < data.byte_length(); block += step) {
      for (const Field& field : swapping->fields) {
        if (field.size > 0) swap_bytes({data.data() + block + field.offset, field.size}, field.width);
      }
    }
  };
}

TensorType from_plain(const PlainType& type) {
  return {type.id, info(type.dtype).name, 1, info(type.dtype).item_size, type.dtype};
}

std::optional<TensorType> from_blocks(const QuantType* type) {
  if (type == nullptr) return {};
  return TensorType{type->ggml_id, type->name, type->block_length, type->block_bytes};
}

}  // namespace

uint64_t TensorType::byte_length(const Dims& shape) const {
  const auto row = static_cast<uint64_t>(shape.empty() ? 1 : shape.back());
  if (row % block_length != 0) {
    fail(Code::Shape, "its rows have ", row, " elements, which is no multiple of ", name, "'s block of ", block_length,
         ".");
  }
  return static_cast<uint64_t>(element_count(shape, dtype.value_or(DType::UInt8))) / block_length * block_bytes;
}

std::optional<TensorType> find_tensor_type(uint32_t id) {
  const PlainType* plain = std::ranges::find(kPlainTypes, id, &PlainType::id);
  return plain != std::end(kPlainTypes) ? from_plain(*plain) : from_blocks(find_quant_type(id));
}

std::optional<TensorType> find_tensor_type(const Description& item) {
  if (item.layout == layout::kQuantized) return from_blocks(find_quant_type(item.dtype));
  if (!item.is_plain()) return {};
  const PlainType* plain = std::ranges::find(kPlainTypes, *find_dtype(item.dtype), &PlainType::dtype);
  return plain != std::end(kPlainTypes) ? std::optional(from_plain(*plain)) : std::nullopt;
}

Dims read_shape(Cursor& cursor, uint32_t rank) {
  if (rank > kMaxRank) fail(Code::Format, "it has ", rank, " dims, and the limit is ", kMaxRank, ".");
  Dims shape(rank);
  for (size_t at = rank; at-- > 0;) {
    const uint64_t dim = cursor.length();
    if (dim > static_cast<uint64_t>(kMaxSize)) fail(Code::Format, "it has a dim of ", dim, ".");
    shape[at] = static_cast<int64_t>(dim);
  }
  return shape;
}

void locate_tensor(Entry& entry, const TensorType& type, const FilePtr& file, uint64_t offset, bool is_big_endian) {
  StoredPart& part = entry.parts.emplace_back();
  part.file = file;
  part.stored_size = type.byte_length(entry.shape);
  // A file need not be padded for a tensor that has no bytes.
  part.offset = part.stored_size == 0 ? std::min(offset, file->size()) : offset;
  if (part.offset > file->size() || part.stored_size > file->size() - part.offset) {
    fail(Code::Format, "its data takes ", part.stored_size, " bytes from byte ", offset, ", but the file has ",
         file->size(), ". It may be cut off; try downloading it again.");
  }
  entry.dtype = type.name;
  part.shape = entry.shape;
  if (type.dtype) {
    part.dtype = *type.dtype;
    part.is_big_endian = is_big_endian;
    return;
  }
  entry.layout = layout::kQuantized;
  part.shape.back() = static_cast<int64_t>(type.byte_length({entry.shape.back()}));
  if (is_big_endian) swap_blocks_on_reading(entry, type);
}

}  // namespace tensorspan::gguf
