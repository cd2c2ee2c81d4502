#include "core/formats/numpy/array.h"

#include <algorithm>

#include "core/formats/numpy/text.h"
#include "core/formats/pytorch/pickle.h"
#include "core/item/text_array.h"

namespace tensorspan::numpy {
namespace {

constexpr size_t kRun = size_t{4} << 20;

Dims reversed(const Dims& dims) { return {dims.rbegin(), dims.rend()}; }

void reverse_dims(Item& item) {
  Tensor& data = item.parts[0].tensor;
  data = Tensor(data.storage(), data.dtype(), reversed(data.shape()), reversed(data.strides()), data.offset());
}

uint64_t size_of(const Dims& shape, DType dtype, int64_t width = 1) {
  try {
    return static_cast<uint64_t>(element_count(Dims{element_count(shape, dtype), width}, dtype)) *
           info(dtype).item_size;
  } catch (const Error&) {
    fail(Code::Format, "its shape, ", to_string(shape), ", is too large.");
  }
}

void check_size(const Entry& entry, uint64_t size, uint64_t data_size) {
  if (data_size == size) return;
  fail(Code::Format, entry.dtype, to_string(entry.shape), " takes ", size, " bytes, but ", data_size,
       " follow its header. ",
       data_size < size ? "It may be cut off; try downloading it again."
                        : "Usually several arrays were saved to it in a row; save them to an .npz instead.");
}

void describe_pickle(uint64_t data_size, Entry& entry) {
  if (data_size > pytorch::kMaxPickleSize) {
    fail(Code::Unsupported, "it is an object array whose pickle has over ", pytorch::kMaxPickleSize, " bytes.");
  }
  entry.parts.emplace_back().shape = {static_cast<int64_t>(data_size)};
  entry.assemble = unpickle_strings;
}

void describe_text(const Header& header, uint64_t data_size, Entry& entry) {
  entry.layout = layout::kText;
  entry.dtype = header.foreign;
  if (entry.dtype == "object") return describe_pickle(data_size, entry);
  const DType unit = text_array::unit_of(entry);
  check_size(entry, size_of(header.shape, unit, header.width), data_size);
  if (data_size == 0) text_array::check_empty_shape(header.shape);
  StoredPart& part = entry.parts.emplace_back();
  part.dtype = unit;
  part.shape = {element_count(header.shape, unit), header.width};
  part.is_big_endian = header.is_big_endian;
  if (header.is_fortran && header.shape.size() >= 2) entry.assemble = order_by_rows;
}

}  // namespace

void describe_array(const Header& header, uint64_t data_size, Entry& entry) {
  entry.shape = header.shape;
  if (!header.dtype) return describe_text(header, data_size, entry);
  entry.dtype = info(*header.dtype).name;
  check_size(entry, size_of(header.shape, *header.dtype), data_size);
  StoredPart& part = entry.parts.emplace_back();
  part.dtype = *header.dtype;
  part.shape = header.shape;
  part.is_big_endian = header.is_big_endian;
  if (!header.is_fortran || header.shape.size() < 2) return;
  // Column-major data is the row-major data of the transpose.
  part.shape = reversed(header.shape);
  entry.assemble = reverse_dims;
}

void check_encoding(std::string_view format, const Encoding& encoding) {
  if (encoding.shuffle) fail(Code::InvalidArgument, format, " has no shuffle option.");
  if (encoding.chunk_size != 0) fail(Code::InvalidArgument, format, " has no chunk size option.");
}

int check_options(std::string_view format, const WriteOptions& options) {
  check_encoding(format, options.encoding);
  if (options.alignment) fail(Code::InvalidArgument, format, " has no alignment option.");
  if (options.max_shard_size) fail(Code::InvalidArgument, format, " has no shards, and so no maximum shard size.");
  if (options.version.empty()) return 1;
  for (int version = 1; version <= 3; ++version) {
    const std::string major = std::to_string(version);
    if (options.version == major || options.version == major + ".0") return version;
  }
  fail(Code::InvalidArgument, "the version of ", format, " must be 1.0, 2.0 or 3.0; got ", quote(options.version), ".");
}

void check_array(std::string_view format, const Description& item, const Encoding& encoding) {
  check_encoding(format, encoding);
  if (item.is_text()) return;
  if (item.layout != layout::kDense) {
    fail(Code::Unsupported, format, " holds only dense tensors, not ", quote(item.layout), ".",
         item.is_sparse() ? " A sparse tensor can be saved by itself to an .npz file, which SciPy reads." : "");
  }
  if (const std::optional<DType> dtype = find_dtype(item.dtype); !dtype || !has_descr(*dtype)) {
    fail(Code::Unsupported, format, " has no dtype for ", quote(item.dtype), ". Cast it to ",
         dtype && is_complex(*dtype) ? "complex64" : "float32", ", or save it in another format.");
  }
  if (!item.attributes.children.empty()) fail(Code::Unsupported, format, " cannot hold a tensor's attributes.");
}

StoredForm stored_form_of(const Item& item, int version) {
  const Tensor& data = item.parts.at(0).tensor;
  if (!item.is_text()) return {make_header(descr_of(data.dtype()), data.shape(), version), data.byte_length()};
  if (const std::string reason = text_array::why_not_padded(item); !reason.empty()) fail(Code::Unsupported, reason);
  const uint64_t width = text_array::padded_width(item);
  const std::string descr = (data.dtype() == DType::UInt8 ? "|S" : "<U") + std::to_string(width);
  return {make_header(descr, item.shape, version), size_of(item.shape, data.dtype(), static_cast<int64_t>(width))};
}

void write_elements(const Item& item, Task& task, const Sink& sink) {
  // Progress counts the bytes of the parts, which padding changes.
  uint64_t uncounted = 0;
  for (const Item::Part& part : item.parts) uncounted += part.tensor.byte_length();
  const Sink write = [&](std::span<const std::byte> run) {
    sink(run);
    const uint64_t counted = std::min<uint64_t>(uncounted, run.size());
    uncounted -= counted;
    task.advance(counted);
  };
  item.is_text() ? text_array::for_each_padded_run(item, write) : for_each_run(item.parts.at(0).tensor, kRun, write);
  task.advance(uncounted);
}

}  // namespace tensorspan::numpy
