#include "core/formats/pytorch/read/tensors.h"

#include <algorithm>

#include "core/formats/pytorch/read/signs.h"

namespace tensorspan::pytorch {
namespace {

using PickleKind = Pickle::Kind;
using Ref = Pickle::Ref;

constexpr std::string_view kFloat4Pairs = "torch.float4_e2m1fn_x2";

bool is_contiguous(const Dims& shape, const Dims& strides) {
  const Dims packed = contiguous_strides(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] > 1 && strides[dim] != packed[dim]) return false;
  }
  return true;
}

std::string identity_of(const StoredPart& part, std::string_view dtype, Signs signs) {
  if (!part.view) return {};
  std::string identity;
  const auto add = [&](auto word) { identity.append(reinterpret_cast<const char*>(&word), sizeof word); };
  add(part.view->storage.get());
  add(part.view->offset);
  add(signs);
  add(part.shape.size());
  for (size_t dim = 0; dim < part.shape.size(); ++dim) {
    add(part.shape[dim]);
    add(part.shape[dim] > 1 ? part.view->strides[dim] : 0);
  }
  return identity.append(dtype);
}

/// Nothing if it has a bit whose meaning is unknown.
std::optional<Signs> signs_of(const Pickle& pickle, const Pickle::Node& metadata) {
  Signs signs;
  if (metadata.is(PickleKind::None)) return signs;
  if (!metadata.is(PickleKind::Dict) || metadata.children.size() > 4) return {};
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    const std::string_view bit = pickle[metadata.children[at]].text;
    if (bit != "conj" && bit != "neg") return {};
    (bit == "conj" ? signs.is_conjugated : signs.is_negated) = pickle[metadata.children[at + 1]].integer != 0;
  }
  return signs;
}

/// PyTorch counts the bytes of this type, and an item its elements.
bool unpack_float4(Entry& entry) {
  StoredPart& part = entry.parts[0];
  if (part.shape.empty() || (part.view && !is_contiguous(part.shape, part.view->strides))) return false;
  entry.dtype = "float4_e2m1fn";
  entry.shape.back() *= 2;
  part.shape = {element_count(entry.shape, DType::UInt8) / 2};
  if (part.view) part.view->strides = {1};
  return true;
}

std::optional<Found> find_dense(const Pickle& pickle, const Storages& storages, Call call) {
  const std::string_view callee = call.callee;
  const bool has_dtype = callee == "torch._utils._rebuild_tensor_v3";
  if (!has_dtype && callee != "torch._utils._rebuild_tensor_v2" && callee != "torch._utils._rebuild_tensor") return {};
  const std::span<const Ref> args = call.args;
  if (args.size() < (has_dtype ? 7U : 4U)) fail(Code::Format, "it has only ", args.size(), " arguments.");
  const StorageRef* range = storages.find(args[0]);
  if (range == nullptr) return {};
  std::optional<Dims> shape = dims_of(pickle, args[2]);
  std::optional<Dims> strides = dims_of(pickle, args[3]);
  if (!shape || !strides) fail(Code::Format, "its shape and strides are not at most ", kMaxRank, " integers each.");
  if (!pickle[args[1]].is(PickleKind::Int)) fail(Code::Format, "its offset is not a 64-bit integer.");

  const std::string_view type = has_dtype ? pickle.name_of(args[6]) : "";
  DType dtype = type == kFloat4Pairs ? DType::UInt8 : range->dtype;
  if (has_dtype && type != kFloat4Pairs) {
    const std::optional<DType> named = find_dtype(type.starts_with("torch.") ? type.substr(6) : "");
    if (!named) return {};
    dtype = *named;
  }
  const size_t metadata = has_dtype ? 7 : 6;
  const std::optional<Signs> signs =
      signs_of(pickle, pickle[metadata < args.size() ? args[metadata] : Pickle::kAbsent]);
  if (!signs || (signs->is_negated && (!can_negate(dtype) || type == kFloat4Pairs))) return {};

  StoredPart part = view_of(*range, dtype, std::move(*shape), std::move(*strides), pickle[args[1]].integer);
  std::string identity = identity_of(part, type == kFloat4Pairs ? type : info(dtype).name, *signs);
  Found found{dense_entry(std::move(part), range->device), std::move(identity)};
  if (type == kFloat4Pairs && !unpack_float4(found.entry)) return {};
  if (signs->is_negated || (signs->is_conjugated && is_complex(dtype))) {
    found.entry.assemble = [signs](Item& item) { item.parts[0].tensor = with_signs(item.parts[0].tensor, *signs); };
  }
  return found;
}

std::optional<Found> find_sparse(const Pickle& pickle, const Storages& storages, std::span<const Ref> args) {
  if (args.size() != 2 || !pickle[args[1]].is(PickleKind::Tuple)) return {};
  const std::span<const Ref> lookup = pickle.args_of(args[0]);
  const std::string_view name = pickle[lookup.size() == 1 ? lookup[0] : args[0]].text;
  const bool is_csr = name == "torch.sparse_csr";
  if (!is_csr && name != "torch.sparse_coo") return {};
  using Roles = std::vector<const char*>;
  const Roles roles = is_csr ? Roles{"indptr", "indices", "values"} : Roles{"coords", "values"};
  const std::vector<Ref>& fields = pickle[args[1]].children;
  const std::optional<Dims> shape = fields.size() > roles.size() ? dims_of(pickle, fields[roles.size()]) : std::nullopt;
  if (!shape || (is_csr && shape->size() != 2)) return {};
  if (std::ranges::any_of(*shape, [](int64_t dim) { return dim < 0 || dim > kMaxSize; })) {
    fail(Code::Format, "its shape is ", to_string(*shape), ".");
  }

  Found found;
  Entry& entry = found.entry;
  entry.layout = is_csr ? layout::kCsr : layout::kCoo;
  entry.shape = *shape;
  for (size_t at = roles.size(); at-- > 0;) {
    std::optional<Found> dense = find_dense(pickle, storages, call_at(pickle, fields[at]));
    if (!dense || dense->entry.assemble || !dense->entry.is_plain()) return {};
    StoredPart& part = entry.parts.emplace_back(std::move(dense->entry.parts[0]));
    part.role = roles[at];
    if (part.role == "values") {
      if (part.shape.size() != 1) return {};
      entry.dtype = dense->entry.dtype;
      entry.device = dense->entry.device;
    } else if (part.view && static_cast<uint64_t>(element_count(part.shape, part.dtype)) > part.stored_size) {
      // Every index gets checked, and a stride of 0 can make any number of them.
      return {};
    }
  }
  return found;
}

DType unit_of(size_t width) {
  return width == 1 ? DType::UInt8 : width == 2 ? DType::UInt16 : width == 4 ? DType::UInt32 : DType::UInt64;
}

}  // namespace

std::optional<Dims> dims_of(const Pickle& pickle, Ref ref) {
  if (pickle.callee_of(ref) == "torch.Size" && pickle.args_of(ref).size() == 1) ref = pickle.args_of(ref)[0];
  const Pickle::Node& node = pickle[ref];
  if ((!node.is(PickleKind::Tuple) && !node.is(PickleKind::List)) || node.children.size() > kMaxRank) return {};
  Dims dims;
  dims.reserve(node.children.size());
  for (const Ref dim : node.children) {
    if (!pickle[dim].is(PickleKind::Int)) return {};
    dims.push_back(pickle[dim].integer);
  }
  return dims;
}

StoredPart view_of(const StorageRef& range, DType dtype, Dims shape, Dims strides, int64_t offset) {
  const Extent extent = extent_of(shape, strides, dtype);
  const auto item_size = static_cast<int64_t>(info(dtype).item_size);
  const StoredPart& whole = range.storage->whole;
  StoredPart part;
  part.dtype = dtype;
  part.file = whole.file;
  part.offset = whole.offset;
  if (extent.high > 0) {
    const bool is_inside = offset >= 0 && offset <= range.size / item_size && extent.low == 0 &&
                           offset * item_size + extent.high <= range.size;
    if (!is_inside) {
      fail(Code::Format, "with shape ", to_string(shape), ", strides ", to_string(strides), " and offset ", offset,
           ", it reaches outside its storage of ", range.size / item_size, " elements.");
    }
    const auto start = static_cast<uint64_t>(range.start + offset * item_size);
    if (start % alignment_of(dtype) != 0) fail(Code::Format, "it starts within an element of its storage.");
    part.view = StoredView{range.storage, start, std::move(strides)};
    part.encoding = whole.encoding;
    part.is_big_endian = whole.is_big_endian;
    part.offset += whole.pieces || range.storage->bytes ? 0 : start;
    part.stored_size = extent.size();
  }
  part.shape = std::move(shape);
  return part;
}

Entry dense_entry(StoredPart part, std::string_view device) {
  Entry entry;
  entry.dtype = info(part.dtype).name;
  entry.shape = part.shape;
  if (device != "cpu") entry.device = device;
  entry.parts.push_back(std::move(part));
  return entry;
}

std::optional<Found> find_tensor(const Pickle& pickle, const Storages& storages, Call call) {
  if (call.callee == "torch._utils._rebuild_sparse_tensor") return find_sparse(pickle, storages, call.args);
  return find_dense(pickle, storages, call);
}

std::optional<Found> find_storage(const Storages& storages, Ref ref) {
  const StorageRef* range = storages.find(ref);
  if (range == nullptr) return {};
  const DTypeInfo& type = info(range->dtype);
  StoredPart part = view_of(*range, range->dtype, {range->size / static_cast<int64_t>(type.item_size)}, {1}, 0);
  std::string identity = identity_of(part, type.name, {});
  return Found{dense_entry(std::move(part), range->device), std::move(identity)};
}

void settle_storages(std::span<Entry> entries) {
  std::unordered_map<SharedStorage*, std::vector<std::pair<Entry*, StoredPart*>>> users;
  for (Entry& entry : entries) {
    for (StoredPart& part : entry.parts) {
      if (part.view) users[part.view->storage.get()].emplace_back(&entry, &part);
    }
  }
  for (auto& [storage, views] : users) {
    StoredPart& whole = storage->whole;
    const auto size = static_cast<uint64_t>(whole.shape[0]);
    StoredPart& first = *views[0].second;
    if (views.size() == 1 && !storage->bytes && first.stored_size == size &&
        is_contiguous(first.shape, first.view->strides)) {
      StoredPart plain = whole;
      plain.role = std::move(first.role);
      plain.dtype = first.dtype;
      plain.shape = std::move(first.shape);
      first = std::move(plain);
      continue;
    }
    size_t width = 1;
    for (const auto& [entry, part] : views) width = std::max(width, alignment_of(part->dtype));
    // Bytes that no whole unit covers can only be had one by one.
    if (size % width != 0) width = 1;
    whole.dtype = unit_of(width);
    whole.shape = {static_cast<int64_t>(size / width)};
    for (const auto& [entry, part] : views) {
      const size_t alignment = alignment_of(part->dtype);
      if (whole.is_big_endian && alignment != width) {
        entry->refusal = "its storage is big-endian, and is viewed with elements of several sizes.";
      }
      if (alignment > width && whole.offset % alignment != 0 && !whole.pieces) {
        entry->refusal = "its storage is not aligned, and is no whole number of its elements.";
      }
      // What a compressed storage takes is counted once.
      if (whole.pieces) part->stored_size = part == &first ? whole.stored_size : 0;
    }
  }
}

}  // namespace tensorspan::pytorch
