#include "core/formats/ztensor/write/writer.h"

#include <algorithm>
#include <bit>

#include "core/formats/ztensor/manifest.h"
#include "core/formats/ztensor/sparse.h"
#include "core/quant/quant.h"

namespace tensorspan::ztensor {
namespace {

constexpr uint64_t kMaxAlignment = uint64_t{1} << 30;
/// Under the root, the objects and the object.
constexpr size_t kAttributesDepth = 3;

[[noreturn]] void refuse_dtype(std::string_view dtype, Version version, bool is_in_version2) {
  fail(Code::Unsupported, "zTensor ", name_of(version), " has no ", dtype, is_in_version2 ? "; version 2 has." : ".");
}

StoredType require_type(DType dtype, Version version) {
  const std::optional<StoredType> stored = store_as(dtype, version);
  if (!stored) refuse_dtype(info(dtype).name, version, store_as(dtype, Version::V2).has_value());
  return *stored;
}

Outgoing part_to_store(const Item& item, const Item::Part& part, Version version) {
  const bool is_index = item.is_sparse() && part.role != "values";
  const StoredType stored = require_type(is_index ? DType::UInt64 : part.tensor.dtype(), version);
  Outgoing out{part.role, part.tensor, std::string(stored.dtype), std::string(stored.type)};
  std::string_view type = part.type;
  if (type.empty() && item.layout == layout::kDense && !item.is_plain()) {
    type = item.dtype == kFloat4 ? kStoredFloat4 : item.dtype;
  }
  if (!type.empty()) out.type = stored_name(type);
  if (!out.type.empty() && version == Version::V1_1) refuse_dtype("type " + quote(out.type), version, true);
  // Any other byte is true as well, but fails verification.
  if (out.tensor.dtype() == DType::Bool && !has_only_bits(out.tensor)) out.tensor = to_bits(out.tensor);
  return out;
}

/// An item that is only carried may have been put together by hand, so it must pass the reader's checks.
void check_readable(const Item& item, std::span<const Outgoing> parts, Version version) {
  Object object{item.shape, layout_to_store(item, version), {}, {}};
  for (const Outgoing& part : parts) {
    if (version == Version::V2) check_name(part.role, "a part's name");
    if (!is_utf8(part.role) || !is_utf8(part.type)) fail(Code::Format, "a part's name or type is not UTF-8.");
    Component& component = add_component(object, part.role);
    component.stored = {part.dtype, part.type};
    component.offset = 0;
    component.length = part.tensor.byte_length();
  }
  make_entry(std::move(object), version);
  if (has_stray_nibble(item)) fail(Code::Format, "the spare half of its last byte is not zero.");
}

}  // namespace

void check_description(const Description& item, Version version) {
  if (item.layout == layout::kQuantized) refuse_dtype("quantized type " + quote(item.dtype), version, true);
  if (const std::optional<DType> dtype = find_dtype(item.dtype)) require_type(*dtype, version);
  const unsigned bits = packed_bits(item.dtype);
  if (bits != 0 && (bits != 4 || version != Version::V2)) refuse_dtype(item.dtype, version, bits == 4);
  if (item.is_sparse() && item.shape.empty()) fail(Code::Unsupported, "zTensor has no sparse tensor of 0 dims.");
  if (!is_utf8(item.layout)) fail(Code::Unsupported, "its layout's name is not UTF-8.");
  for (size_t at = 0; at < item.attributes.children.size(); at += 2) {
    const Value& key = item.attributes.children[at];
    if (!key.is(Value::Kind::Text) || !is_utf8(key.text)) fail(Code::Unsupported, "an attribute's name is not text.");
    if (version == Version::V2) as_unsupported([&] { check_name(key.text, "an attribute's name"); });
    if (!cbor::can_hold(item.attributes.children[at + 1], kAttributesDepth + 1)) {
      fail(Code::Unsupported, "its attribute ", quote(key.text),
           " has a tuple, a set, an integer over 64 bits or deep nesting, which zTensor cannot hold.");
    }
  }
}

std::vector<Outgoing> parts_to_store(const Item& item, Version version) {
  const std::optional<Item> sorted = item.is_sparse() && version == Version::V2 ? in_order(item) : std::nullopt;
  std::vector<Outgoing> parts;
  as_unsupported([&] {
    for (const Item::Part& part : sorted ? sorted->parts : item.parts) {
      parts.push_back(part_to_store(item, part, version));
    }
    if (!item.is_plain() && !item.is_sparse()) check_readable(item, parts, version);
  });
  return parts;
}

std::string_view layout_to_store(const Description& item, Version version) {
  if (version != Version::V2 || !item.is_sparse()) return stored_name(item.layout);
  return item.layout == layout::kCsr ? kCsr2 : kCoo2;
}

void write_shape(cbor::Writer& writer, const Dims& shape) {
  writer.text("shape").array(shape.size());
  for (const int64_t dim : shape) writer.uint(static_cast<uint64_t>(dim));
}

bool holds_attribute(const Value& value) { return cbor::can_hold(value, 2); }

void check_manifest_size(uint64_t size) {
  if (size > kMaxManifestSize) fail(Code::TooLarge, "A zTensor manifest has at most 1 GiB; this has ", size, ".");
}

Algorithm choose_checksum(const WriteOptions& options, Version version) {
  const Algorithm own = version == Version::V2 ? Algorithm::Xxh3 : Algorithm::Crc32c;
  const Algorithm chosen = options.checksum.value_or(own);
  if (chosen == own || chosen == Algorithm::Sha256 || chosen == Algorithm::None) return chosen;
  fail(Code::InvalidArgument, "The checksum of zTensor ", name_of(version), " must be ", name_of(own),
       ", sha256 or none; got ", name_of(chosen), ".");
}

uint64_t choose_alignment(const WriteOptions& options, uint64_t least, uint64_t usual) {
  const uint64_t chosen = options.alignment.value_or(usual);
  if (std::has_single_bit(chosen) && chosen >= least && chosen <= kMaxAlignment) return chosen;
  fail(Code::InvalidArgument, "The alignment of this zTensor version must be a power of two from ", least,
       " to 2^30; got ", chosen, ".");
}

}  // namespace tensorspan::ztensor
