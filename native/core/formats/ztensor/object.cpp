#include "core/formats/ztensor/object.h"

#include <algorithm>
#include <cctype>

#include "core/file/unread.h"
#include "core/formats/ztensor/frames.h"
#include "core/formats/ztensor/quantized.h"
#include "core/formats/ztensor/sparse.h"

namespace tensorspan::ztensor {
namespace {

constexpr size_t kMaxNameBytes = 1024;

bool is_zstd(const Component& component, Version version) {
  return component.encoding == (version == Version::V2 ? kSeekable : "zstd");
}

void set_type(StoredPart& part, StoredType stored, Version version) {
  const std::optional<DType> plain = parse_dtype(stored.dtype, version);
  if (!plain && version == Version::V2) fail(Code::Format, "its dtype ", quote(stored.dtype), " is not in zTensor 2.");
  const std::optional<DType> known = stored.type.empty() ? plain : parse_type(stored);
  part.dtype = known.value_or(plain.value_or(DType::UInt8));
  if (!known) part.type = carried_name(stored.type.empty() ? stored.dtype : stored.type);
}

/// A part with one dim, until its layout gives it others.
StoredPart make_part(Component& component, Version version) {
  if (component.stored.dtype.empty()) fail(Code::Format, "its ", quote(component.role), " has no dtype.");
  if (!component.offset || !component.length) fail(Code::Format, "its ", quote(component.role), " has no place.");
  StoredPart part;
  part.role = component.role;
  part.file = std::move(component.file);
  part.offset = *component.offset;
  part.stored_size = *component.length;
  set_type(part, component.stored, version);
  if (!component.digest.empty()) parse_digest(component.digest, version, part);

  uint64_t size = part.stored_size;
  if (!component.encoding.empty()) {
    part.encoding = component.encoding;
    part.has_unknown_length = !component.decoded_length;
    size = component.decoded_length.value_or(0);
  }
  if (is_zstd(component, version)) {
    part.encoding = "zstd";
    part.pieces = version == Version::V2 ? read_seek_table : whole_stream;
  }
  const size_t item_size = info(part.dtype).item_size;
  if (size > kMaxSize || size % item_size != 0) {
    fail(Code::Format, "its ", quote(part.role), " has ", size, " bytes, which no ", info(part.dtype).name,
         " tensor has.");
  }
  part.shape = {static_cast<int64_t>(size / item_size)};
  return part;
}

void set_shape(StoredPart& part, Dims shape, std::string_view why) {
  const int64_t count = element_count(shape, part.dtype);
  if (!part.has_unknown_length && part.shape[0] != count) {
    const auto item_size = static_cast<int64_t>(info(part.dtype).item_size);
    fail(Code::Format, "its ", part.role, " has ", part.shape[0] * item_size, " bytes, but ", why, " needs ",
         count * item_size, ".");
  }
  part.shape = std::move(shape);
  part.has_unknown_length = false;
}

/// Puts the parts in the order of `roles`, which must be all that they have.
void require_roles(Entry& entry, std::initializer_list<std::string_view> roles) {
  auto next = entry.parts.begin();
  for (const std::string_view role : roles) {
    const auto found = std::ranges::find(next, entry.parts.end(), role, &StoredPart::role);
    if (found == entry.parts.end()) fail(Code::Format, "it is ", entry.layout, ", but has no ", role, ".");
    if (found != next) std::iter_swap(found, next);
    ++next;
  }
  if (next != entry.parts.end()) fail(Code::Format, "it is ", entry.layout, ", which has no ", quote(next->role), ".");
}

void make_dense(Entry& entry) {
  require_roles(entry, {"data"});
  StoredPart& data = entry.parts[0];
  if (data.type.empty()) {
    entry.dtype = info(data.dtype).name;
    set_shape(data, entry.shape, "its shape");
  } else if (data.type == kStoredFloat4) {
    entry.dtype = kFloat4;
    data.type.clear();
    set_shape(data, {(element_count(entry.shape, DType::UInt8) + 1) / 2}, "its shape");
  } else {
    entry.dtype = data.type;
  }
}

void check_index_types(const Entry& entry, Version version) {
  for (const StoredPart& part : std::span(entry.parts).subspan(1)) {
    const std::string_view name = info(part.dtype).name;
    if (name.find("int") == std::string_view::npos) fail(Code::Format, "its ", part.role, " is ", name, ".");
    if (version != Version::V2) continue;
    if ((part.dtype != DType::UInt32 && part.dtype != DType::UInt64) || part.dtype != entry.parts[1].dtype) {
      fail(Code::Format, "its indices must be all u32 or all u64, but its ", part.role, " is ", name, ".");
    }
  }
}

/// For coords whose number was not known until they were decoded.
void fold_coords(Item& item) {
  Tensor& coords = item.parts[1].tensor;
  const Dims shape{static_cast<int64_t>(item.shape.size()), item.parts[0].tensor.size()};
  if (element_count(shape, coords.dtype()) != coords.size()) {
    fail(Code::Format, "it has ", coords.size(), " coords for ", shape[1], " values in ", shape[0], " dims.");
  }
  coords = Tensor(coords.storage(), coords.dtype(), shape, contiguous_strides(shape), coords.offset());
}

void make_sparse(Entry& entry, bool is_csr, Version version) {
  entry.layout = is_csr ? layout::kCsr : layout::kCoo;
  is_csr ? require_roles(entry, {"values", "indices", "indptr"}) : require_roles(entry, {"values", "coords"});
  check_index_types(entry, version);
  const StoredPart& values = entry.parts[0];
  entry.dtype = info(values.dtype).name;
  const auto rank = static_cast<int64_t>(entry.shape.size());
  if (is_csr ? rank != 2 : rank == 0) fail(Code::Format, "it is ", entry.layout, ", but has ", rank, " dims.");
  if (is_csr) set_shape(entry.parts[2], {entry.shape[0] + 1}, "its number of rows");
  if (!values.has_unknown_length) {
    set_shape(entry.parts[1], is_csr ? values.shape : Dims{rank, values.shape[0]}, "its number of values");
  } else if (!is_csr) {
    entry.assemble = fold_coords;
  }
}

/// Version 2's rules for contents.
void verify_contents(Item item) {
  for (Item::Part& part : item.parts) {
    part.tensor = fetch(part.tensor);
    if (part.tensor.dtype() == DType::Bool && !has_only_bits(part.tensor)) {
      fail(Code::Format, "it is bool, but has a byte that is neither 0 nor 1.");
    }
  }
  if (has_stray_nibble(item)) fail(Code::Format, "the spare half of its last byte is not zero.");
  if (item.is_sparse()) verify_order(item);
}

}  // namespace

Dims read_shape(cbor::Reader& reader) {
  Dims shape;
  shape.reserve(4);
  reader.each_item("its shape", [&] {
    const uint64_t dim = reader.uint("a dim of its shape");
    if (dim > kMaxSize) fail(Code::Format, "its shape has the dim ", dim, ", which is over 2^53.");
    if (shape.size() == kMaxRank) fail(Code::Format, "its shape has over ", kMaxRank, " dims.");
    shape.push_back(static_cast<int64_t>(dim));
  });
  return shape;
}

Component& add_component(Object& object, std::string_view role) {
  if (object.components.size() == kMaxComponents) fail(Code::Format, "it has over ", kMaxComponents, " parts.");
  if (std::ranges::count(object.components, role, &Component::role) > 0) {
    fail(Code::Format, "it has two parts named ", quote(role), ".");
  }
  Component& component = object.components.emplace_back();
  component.role = role;
  return component;
}

Entry make_entry(Object&& object, Version version) {
  if (!object.shape) fail(Code::Format, "it has no shape.");
  if (!object.layout) fail(Code::Format, "it has no layout.");
  if (object.components.empty()) fail(Code::Format, "it has no parts.");
  Entry entry;
  entry.shape = std::move(*object.shape);
  if (!object.attributes.children.empty()) entry.attributes = std::move(object.attributes);
  for (Component& component : object.components) {
    entry.parts.push_back(make_part(component, version));
    if (component.encoding.empty() || is_zstd(component, version)) continue;
    entry.refusal = "its encoding " + quote(component.encoding) + " is unsupported.";
  }

  const bool is_new = version == Version::V2;
  const bool is_csr = object.layout == (is_new ? kCsr2 : layout::kCsr);
  const bool is_coo = object.layout == (is_new ? kCoo2 : layout::kCoo);
  if (object.layout == layout::kDense) {
    make_dense(entry);
  } else if ((is_csr || is_coo) && std::ranges::all_of(entry.parts, &std::string::empty, &StoredPart::type)) {
    make_sparse(entry, is_csr, version);
  } else {
    entry.layout = carried_name(*object.layout);
    if (is_new) recognize_quantized(entry);
  }
  const bool has_bools = std::ranges::count(entry.parts, DType::Bool, &StoredPart::dtype) > 0;
  if (is_new && (has_bools || entry.is_sparse() || entry.dtype == kFloat4)) entry.verify = verify_contents;
  return entry;
}

void parse_digest(std::string_view digest, Version version, StoredPart& part) {
  const size_t colon = std::min(digest.find(':'), digest.size());
  const std::string_view name = digest.substr(0, colon);
  std::string_view digits = digest.substr(std::min(colon + 1, digest.size()));
  const bool is_new = version == Version::V2;
  const auto is_made_of = [](std::string_view text, char last_letter) {
    const auto fits = [=](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= last_letter); };
    return !text.empty() && std::ranges::all_of(text, fits);
  };
  if (is_new && !(is_made_of(name, 'z') && is_made_of(digits, 'f'))) {
    fail(Code::Format, "its digest ", quote(digest), " is not an algorithm, a colon and lower-case hex digits.");
  }
  if (name != "sha256" && name != (is_new ? "xxh3" : "crc32c")) {
    part.unknown_checksum = digest;
    return;
  }
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  const std::optional<Checksum> checksum = Checksum::from_hex(*find_algorithm(name), digits);
  if (!checksum) fail(Code::Format, "its digest ", quote(digest), " is not one that ", name, " gives.");
  part.checksum = *checksum;
  part.checksum_is_of_decoded = is_new;
}

std::string digest_text(const Checksum& checksum) {
  std::string digits = checksum.hex();
  if (checksum.algorithm != Algorithm::Crc32c) return std::string(name_of(checksum.algorithm)) + ":" + digits;
  // Upstream passes over a CRC without the 0x, and checks nothing.
  for (char& digit : digits) digit = static_cast<char>(std::toupper(digit));
  return "crc32c:0x" + digits;
}

void check_name(std::string_view name, std::string_view what) {
  if (!name.empty() && name.size() <= kMaxNameBytes && name.find('\0') == std::string_view::npos) return;
  fail(Code::Format, what, " must have 1 to ", kMaxNameBytes, " bytes and no NUL in zTensor 2; got ", quote(name), ".");
}

}  // namespace tensorspan::ztensor
