#include "core/formats/numpy/array.h"

#include <algorithm>

namespace tensorspan::numpy {
namespace {

constexpr size_t kRun = size_t{4} << 20;

Dims reversed(const Dims& dims) { return {dims.rbegin(), dims.rend()}; }

void reverse_dims(Item& item) {
  Tensor& data = item.parts[0].tensor;
  data = Tensor(data.storage(), data.dtype(), reversed(data.shape()), reversed(data.strides()), data.offset());
}

void check_encoding(std::string_view format, const Encoding& encoding) {
  if (encoding.shuffle) fail(Code::InvalidArgument, format, " has no shuffle option.");
  if (encoding.chunk_size != 0) fail(Code::InvalidArgument, format, " has no chunk size option.");
}

uint64_t size_of(const Header& header) {
  try {
    return static_cast<uint64_t>(element_count(header.shape, *header.dtype)) * info(*header.dtype).item_size;
  } catch (const Error&) {
    fail(Code::Format, "its shape, ", to_string(header.shape), ", is too large.");
  }
}

}  // namespace

void describe_array(const Header& header, uint64_t data_size, Entry& entry) {
  const uint64_t size = size_of(header);
  entry.dtype = info(*header.dtype).name;
  entry.shape = header.shape;
  if (data_size != size) {
    fail(Code::Format, entry.dtype, to_string(entry.shape), " takes ", size, " bytes, but ", data_size,
         " follow its header. ",
         data_size < size ? "It may be cut off; try downloading it again."
                          : "It is damaged, or several arrays were saved to it in a row.");
  }
  StoredPart& part = entry.parts.emplace_back();
  part.dtype = *header.dtype;
  part.shape = header.shape;
  part.is_big_endian = header.is_big_endian;
  if (!header.is_fortran || header.shape.size() < 2) return;
  // Column-major data is the row-major data of the transpose.
  part.shape = reversed(header.shape);
  entry.assemble = reverse_dims;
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
  if (item.layout != layout::kDense) {
    fail(Code::Unsupported, format, " holds only dense tensors, not ", quote(item.layout), ".");
  }
  if (const std::optional<DType> dtype = find_dtype(item.dtype); !dtype || !has_descr(*dtype)) {
    fail(Code::Unsupported, format, " has no dtype for ", quote(item.dtype),
         ". Cast it to float32, or save it in another format.");
  }
  if (!item.attributes.children.empty()) fail(Code::Unsupported, format, " cannot hold a tensor's attributes.");
}

void write_elements(const Tensor& data, Task& task, const Sink& sink) {
  for_each_run(data, kRun, [&](std::span<const std::byte> run) {
    sink(run);
    task.advance(run.size());
  });
}

}  // namespace tensorspan::numpy
