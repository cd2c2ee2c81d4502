#include "core/compute/elementwise/apply.h"

#include <cstring>

#include "core/compute/elementwise/promote.h"
#include "core/cpu/shares.h"
#include "core/tensor/copy.h"
#include "core/tensor/element_reader.h"

// Kernels see only blocks of contiguous elements of one dtype. An input that is not like that passes through a buffer
// that stays in the first-level cache, so strides, broadcasting and mixed dtypes need no kernels of their own.
namespace tensorspan::elementwise {
namespace {

constexpr int64_t kBlockBytes = 4096;
constexpr size_t kMaxInputs = 3;

struct Buffer {
  alignas(64) std::byte bytes[kBlockBytes];
};

int64_t size_of(DType dtype) { return static_cast<int64_t>(info(dtype).item_size); }
int64_t padded(int64_t count) { return (count + kPadding - 1) / kPadding * kPadding; }

/// A source is one input, stretched to the result's shape.
class Source {
 public:
  Source(const Input& input, const Dims& shape) : item_(size_of(input.dtype)) {
    const auto* tensor = std::get_if<Tensor>(&input.operand);
    if (tensor == nullptr) {
      store(std::get<Number>(input.operand), input.dtype, constant_);
    } else if (tensor->size() == 1) {
      Converter(tensor->dtype(), input.dtype)(tensor->data(), 1, constant_);
    } else {
      const Tensor& view = held_.emplace(untransposed(*tensor));
      Dims strides(shape.size(), 0);
      for (size_t i = 0, added = shape.size() - view.rank(); i < view.rank(); ++i) {
        if (view.shape()[i] != 1) strides[added + i] = view.strides()[i];
      }
      const Walk<1>& walk = reader_.emplace(view.data(), view.dtype(), shape, strides, input.dtype).walk();
      const int64_t length = walk.run_length();
      if (!view.is_contiguous() || view.shape() != shape) {
        if (walk.steps()[0] == 1 && length >= 4 * kPadding && length % kPadding == 0) row_length_ = length;
      }
    }
  }

  /// Comes before the first `read` into `buffer`.
  void prepare(int64_t count, Buffer& buffer) const {
    if (!reader_) copy_run(constant_, static_cast<size_t>(item_), 0, padded(count), buffer.bytes);
  }

  /// Ends a block with a long row, which can then be read in place.
  int64_t shorten(int64_t position, int64_t count) const {
    return row_length_ == 0 ? count : std::min(count, row_length_ - position % row_length_);
  }

  const std::byte* read(int64_t position, int64_t count, Buffer& buffer) const {
    if (!reader_) return buffer.bytes;
    if (count != padded(count)) {
      std::memset(buffer.bytes + count * item_, 0, static_cast<size_t>((padded(count) - count) * item_));
    } else if (const std::byte* elements = reader_->in_place(position, count)) {
      return elements;
    }
    reader_->read(position, count, buffer.bytes);
    return buffer.bytes;
  }

 private:
  int64_t item_;
  int64_t row_length_ = 0;
  std::optional<Tensor> held_;
  /// The reader is absent for a constant.
  std::optional<ElementReader> reader_;
  alignas(16) std::byte constant_[16];
};

}  // namespace

void store(const Number& number, DType dtype, std::byte* out) {
  if (category_of(dtype) == Category::Integer) {
    Converter(DType::UInt64, dtype)(reinterpret_cast<const std::byte*>(&number.bits), 1, out);
  } else {
    Converter(DType::Float64, dtype)(reinterpret_cast<const std::byte*>(&number.real), 1, out);
  }
}

Tensor apply(Kernel kernel, std::initializer_list<Input> inputs, DType computed, DType dtype, Dims shape) {
  Tensor result = Tensor::empty(dtype, std::move(shape));
  if (result.size() == 0) return result;
  std::vector<Source> sources;
  sources.reserve(inputs.size());
  int64_t widest = size_of(computed);
  for (const Input& input : inputs) {
    sources.emplace_back(input, result.shape());
    widest = std::max(widest, size_of(input.dtype));
  }
  const int64_t block = kBlockBytes / widest;
  const int64_t item = size_of(dtype);
  const Converter finish(computed, dtype);

  share_elements(result.size(), kLeastShare, [&](int64_t position, int64_t end) {
    Buffer buffers[kMaxInputs];
    Buffer unfinished;
    for (size_t i = 0; i < sources.size(); ++i) sources[i].prepare(std::min(block, end - position), buffers[i]);
    while (position < end) {
      int64_t count = std::min(block, end - position);
      for (const Source& source : sources) count = source.shorten(position, count);
      const std::byte* in[kMaxInputs]{};
      for (size_t i = 0; i < sources.size(); ++i) in[i] = sources[i].read(position, count, buffers[i]);
      std::byte* const out = result.data() + position * item;
      const bool is_direct = computed == dtype && count == padded(count);
      kernel(in[0], in[1], in[2], is_direct ? out : unfinished.bytes, count);
      if (!is_direct) finish(unfinished.bytes, count, out);
      position += count;
    }
  });
  return result;
}

}  // namespace tensorspan::elementwise
