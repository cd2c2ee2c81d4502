// Version 0.1: an array with a map and one blob for each tensor.

#include <unordered_set>

#include "core/codec/shuffle.h"
#include "core/formats/ztensor/frames.h"
#include "core/formats/ztensor/manifest.h"
#include "core/tensor/private.h"

namespace tensorspan::ztensor {
namespace {

constexpr int64_t kIndexSize = sizeof(uint64_t);

/// Copies `shape` elements of `dtype` out of a blob, where they lie `steps` bytes apart and need not be aligned.
Tensor extract(const Tensor& blob, int64_t offset, DType dtype, const Dims& shape, std::array<int64_t, 2> steps) {
  const size_t item_size = info(dtype).item_size;
  Tensor extracted = tensor_like(blob, dtype, shape);
  std::byte* out = extracted.data();
  for (int64_t row = 0; row < (shape.size() == 2 ? shape[0] : 1); ++row) {
    for (int64_t at = 0; at < shape.back(); ++at, out += item_size) {
      std::memcpy(out, blob.data() + offset + row * steps[0] + at * steps[1], item_size);
    }
  }
  return extracted;
}

/// CSR is its indptr, indices and values, joined. COO is a record for each value: its coordinates, and then itself.
void split_sparse(Item& item, bool is_big_endian) {
  const Tensor blob = item.parts[0].tensor;
  const DType dtype = *find_dtype(item.dtype);
  const auto item_size = static_cast<int64_t>(info(dtype).item_size);
  const bool is_csr = item.layout == layout::kCsr;
  const auto rank = static_cast<int64_t>(item.shape.size());
  const int64_t lead = is_csr ? (item.shape[0] + 1) * kIndexSize : 0;
  const int64_t record = (is_csr ? 1 : rank) * kIndexSize + item_size;
  if (blob.size() < lead || (blob.size() - lead) % record != 0) {
    fail(Code::Format, "its ", blob.size(), " bytes are no whole number of sparse elements.");
  }
  const int64_t count = (blob.size() - lead) / record;
  const Tensor values = is_csr ? extract(blob, lead + count * kIndexSize, dtype, {count}, {0, item_size})
                               : extract(blob, rank * kIndexSize, dtype, {count}, {0, record});
  if (is_big_endian) swap_bytes({values.data(), values.byte_length()}, alignment_of(dtype));
  item.parts = {{"values", values, {}}};
  if (is_csr) {
    item.parts.push_back({"indices", extract(blob, lead, DType::Int64, {count}, {0, kIndexSize}), {}});
    item.parts.push_back({"indptr", extract(blob, 0, DType::Int64, {item.shape[0] + 1}, {0, kIndexSize}), {}});
  } else {
    item.parts.push_back({"coords", extract(blob, 0, DType::Int64, {rank, count}, {kIndexSize, record}), {}});
  }
}

struct Record {
  std::optional<std::string_view> name;
  std::string_view byte_order = "little";
  Object object;
};

void read_record(cbor::Reader& reader, const FilePtr& file, Record& record) {
  Object& object = record.object;
  object.layout = layout::kDense;
  object.attributes = Value::of(Value::Kind::Dict);
  Component& blob = add_component(object, "data");
  blob.file = file;
  std::unordered_set<std::string_view> user_keys;
  reader.each_field("an item of its manifest", [&](std::string_view key) {
    if (key == "name") {
      record.name = reader.text("a tensor's name");
    } else if (key == "offset") {
      blob.offset = reader.uint("a tensor's offset");
    } else if (key == "size") {
      blob.length = reader.uint("a tensor's size");
    } else if (key == "dtype") {
      blob.stored.dtype = reader.text("a tensor's dtype");
    } else if (key == "shape") {
      object.shape = read_shape(reader);
    } else if (key == "layout") {
      object.layout = reader.text("a tensor's layout");
    } else if (key == "encoding") {
      blob.encoding = reader.text("a tensor's encoding");
    } else if (key == "data_endianness") {
      record.byte_order = reader.text("a tensor's byte order");
    } else if (key == "checksum") {
      blob.digest = reader.text("a tensor's checksum");
    } else {
      if (!user_keys.insert(key).second) fail(Code::Format, "its manifest repeats the key ", quote(key), ".");
      object.attributes.append(std::string(key), reader.value());
    }
    return true;
  });
  if (blob.encoding == "raw") blob.encoding = {};
}

Entry to_entry(Record&& record) {
  if (record.byte_order != "little" && record.byte_order != "big") {
    fail(Code::Format, "its byte order is ", quote(record.byte_order), ", not little or big.");
  }
  Component& blob = record.object.components[0];
  const bool is_big_endian = record.byte_order == "big" && blob.encoding.empty();
  const std::optional<DType> dtype = find_dtype(blob.stored.dtype);
  const bool is_csr = record.object.layout == "sparsecsr";
  const bool is_sparse = is_csr || record.object.layout == "sparsecoo";
  // The blob of any other layout than dense mixes indices with values, so its dtype is not that of its bytes.
  if (record.object.layout != layout::kDense && dtype) {
    if (!is_sparse) record.object.attributes.set("dtype", Value::from_text(std::string(blob.stored.dtype)));
    if (!is_sparse && is_big_endian) record.object.attributes.set("data_endianness", Value::from_text("big"));
    blob.stored.dtype = "uint8";
  }
  Entry entry = make_entry(std::move(record.object), Version::V0_1);
  entry.parts[0].is_big_endian = is_big_endian;
  if (!is_sparse || !entry.parts[0].type.empty()) return entry;

  entry.layout = is_csr ? layout::kCsr : layout::kCoo;
  entry.dtype = info(*dtype).name;
  if (is_csr ? entry.shape.size() != 2 : entry.shape.empty()) {
    fail(Code::Format, "it is ", entry.layout, ", but has ", entry.shape.size(), " dims.");
  }
  entry.assemble = [is_big_endian](Item& item) { split_sparse(item, is_big_endian); };
  return entry;
}

}  // namespace

Index read_version0(const FilePtr& file) {
  const Manifest manifest = Manifest::before_length(*file, sizeof(uint64_t));
  cbor::Reader reader(manifest.bytes(), cbor::Reader::Rules::Lenient);
  Index index;
  index.version = name_of(Version::V0_1);
  reader.each_item("its manifest", [&] {
    Record record;
    read_record(reader, file, record);
    if (!record.name) fail(Code::Format, "its tensor ", index.entries.size(), " has no name.");
    const std::string_view name = *record.name;
    on_object(*file, name, [&] {
      Entry& entry = index.entries.emplace_back(to_entry(std::move(record)));
      entry.name = name;
      manifest.check_blobs(entry);
    });
  });
  reader.expect_end();
  manifest.check_alone(*file, index.entries);
  check_distinct_names(*file, index.entries);
  return index;
}

}  // namespace tensorspan::ztensor
