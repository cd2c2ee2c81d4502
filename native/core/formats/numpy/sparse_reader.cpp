#include <algorithm>
#include <cstring>

#include "core/codec/shuffle.h"
#include "core/formats/numpy/npz.h"
#include "core/formats/numpy/sparse.h"
#include "core/formats/numpy/sparse_layouts.h"
#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan::numpy {
namespace {

/// CSR takes memory for each row, which a file of another format need not. So a matrix that has this many more rows
/// than stored values becomes COO.
constexpr int64_t kMaxSpareRows = int64_t{1} << 20;

struct SparseFormat {
  std::string_view name;
  /// The members that say where the values go. The second may be empty.
  std::string_view indices[2];
  size_t data_rank;
  size_t least_rank;
  size_t most_rank;
  void (*assemble)(Item&);
};

constexpr SparseFormat kSparseFormats[] = {
    {"csr", {"indices", "indptr"}, 1, 1, 2, assemble_csr}, {"csc", {"indices", "indptr"}, 1, 2, 2, assemble_csc},
    {"bsr", {"indices", "indptr"}, 3, 2, 2, assemble_bsr}, {"dia", {"offsets", ""}, 2, 2, 2, assemble_dia},
    {"coo", {"row", "col"}, 1, 2, 2, assemble_coo},        {"coo", {"coords", ""}, 1, 1, kMaxRank, assemble_coo},
};

/// "format", "shape", "data", "_is_array" and two of indices.
constexpr size_t kMaxSparseMembers = 6;

const Entry* find_member(std::span<const Entry> members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &Entry::name);
  return found != members.end() && found->refusal.empty() ? &*found : nullptr;
}

bool has_numbers(const Entry* member, size_t rank) {
  return member != nullptr && member->is_plain() && member->shape.size() == rank;
}

bool has_integers(const Entry* member, size_t rank) {
  return has_numbers(member, rank) && member->parts[0].dtype >= DType::Int8 && member->parts[0].dtype <= DType::UInt64;
}

/// Reads the one part of a small member.
Dims read_integers(const zip::Archive& archive, const Entry& entry) {
  const StoredPart& part = entry.parts[0];
  const Tensor stored = private_tensor(part.dtype, part.shape);
  const zip::Member& member = *archive.find(entry.name + std::string(kMemberSuffix));
  const std::string bytes = archive.read(member, member.size);
  std::memcpy(stored.data(), bytes.data() + bytes.size() - stored.byte_length(), stored.byte_length());
  if (part.is_big_endian && alignment_of(part.dtype) > 1) {
    swap_bytes({stored.data(), stored.byte_length()}, alignment_of(part.dtype));
  }
  Dims integers(static_cast<size_t>(stored.size()));
  cast_into(stored, DType::Int64, reinterpret_cast<std::byte*>(integers.data()));
  return integers;
}

/// Gives the arrays of `format`, with the values first, or none unless the members are those of that format.
std::vector<const Entry*> arrays_of(const SparseFormat& format, std::span<const Entry> members) {
  std::vector<const Entry*> arrays{find_member(members, "data")};
  if (!has_numbers(arrays[0], format.data_rank)) return {};
  for (const std::string_view name : format.indices) {
    if (name.empty()) continue;
    if (!has_integers(arrays.emplace_back(find_member(members, name)), name == "coords" ? 2 : 1)) return {};
  }
  const size_t others = has_numbers(find_member(members, "_is_array"), 0) ? 3 : 2;
  if (arrays.size() + others != members.size()) return {};
  return arrays;
}

std::string_view layout_for(const SparseFormat& format, const Dims& shape, const StoredPart& values) {
  if (format.name == "coo" || shape.size() != 2) return layout::kCoo;
  const bool has_few_rows = shape[0] - element_count(values.shape, values.dtype) <= kMaxSpareRows;
  return format.name == "csr" || has_few_rows ? layout::kCsr : layout::kCoo;
}

Entry join_arrays(const SparseFormat& format, Dims shape, std::span<const Entry* const> arrays) {
  Entry entry;
  entry.name = kSparseName;
  entry.dtype = arrays[0]->dtype;
  entry.shape = std::move(shape);
  if (std::ranges::any_of(entry.shape, [](int64_t dim) { return dim < 0 || dim > kMaxSize; })) {
    fail(Code::Format, "the shape of its sparse tensor is ", to_string(entry.shape), ".");
  }
  entry.layout = layout_for(format, entry.shape, arrays[0]->parts[0]);
  // An array in Fortran order has a step of its own.
  std::vector<std::function<void(Item&)>> steps;
  for (const Entry* array : arrays) {
    entry.parts.emplace_back(array->parts[0]).role = array == arrays[0] ? "values" : array->name;
    steps.push_back(array->assemble);
  }
  entry.assemble = [steps = std::move(steps), assemble = format.assemble](Item& item) {
    for (size_t at = 0; at < steps.size(); ++at) {
      if (!steps[at]) continue;
      Item array = Item::plain(item.parts[at].tensor);
      steps[at](array);
      item.parts[at].tensor = array.parts[0].tensor;
    }
    assemble(item);
  };
  return entry;
}

}  // namespace

std::optional<Entry> find_sparse_entry(const zip::Archive& archive, std::span<const Entry> members) {
  if (members.size() > kMaxSparseMembers) return {};
  const Entry* name = find_member(members, "format");
  const Entry* shape = find_member(members, "shape");
  // SciPy writes the name as bytes, and before version 1.0 wrote it as text.
  if (name == nullptr || !name->is_text() || name->parts[0].shape != Dims{1, 3} || !has_integers(shape, 1)) return {};
  const auto rank = static_cast<size_t>(shape->shape[0]);
  Dims letters;
  for (const SparseFormat& format : kSparseFormats) {
    const std::vector<const Entry*> arrays = arrays_of(format, members);
    if (arrays.empty() || rank < format.least_rank || rank > format.most_rank) continue;
    if (letters.empty()) letters = read_integers(archive, *name);
    if (std::ranges::equal(letters, format.name)) return join_arrays(format, read_integers(archive, *shape), arrays);
  }
  return {};
}

}  // namespace tensorspan::numpy
