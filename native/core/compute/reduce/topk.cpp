#include "core/compute/reduce/topk.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/compute/reduce/cursor.h"
#include "core/compute/reduce/dims.h"
#include "core/compute/reduce/run_reader.h"

namespace tensorspan {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63;

// Keys are unsigned integers that sort as the values do.
uint64_t key_of(uint64_t value) { return value; }
uint64_t key_of(int64_t value) { return static_cast<uint64_t>(value) ^ kTopBit; }
uint64_t key_of(double value) {
  // Adding zero makes -0 the same as 0.
  const auto bits = std::bit_cast<int64_t>(value + 0.0);
  return value != value ? ~uint64_t{0} : static_cast<uint64_t>(bits) ^ (static_cast<uint64_t>(bits >> 63) | kTopBit);
}

/// A shortlist keeps the `k` lowest keys of those offered, in linear time: candidates pile up, and are then cut back to
/// the best.
class Shortlist {
 public:
  struct Entry {
    uint64_t key;
    int64_t index;
    bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
  };

  explicit Shortlist(int64_t k) : k_(k) {}

  void clear() {
    entries_.clear();
    has_bar_ = false;
  }

  /// Indices must rise, since a key that only equals the bar loses.
  void offer(uint64_t key, int64_t index) {
    if (has_bar_ && key >= bar_) [[likely]] {
      return;
    }
    entries_.push_back({key, index});
    if (std::ssize(entries_) == 2 * k_ + 8) cut();
  }

  std::span<const Entry> finish() {
    cut();
    std::sort(entries_.begin(), entries_.end());
    return entries_;
  }

 private:
  void cut() {
    std::nth_element(entries_.begin(), entries_.begin() + k_ - 1, entries_.end());
    entries_.resize(static_cast<size_t>(k_));
    bar_ = entries_.back().key;
    has_bar_ = true;
  }

  int64_t k_;
  std::vector<Entry> entries_;
  uint64_t bar_ = 0;
  bool has_bar_ = false;
};

template <typename T>
void offer_line(const Tensor& source, int64_t first, Loop line, bool largest, Shortlist& shortlist) {
  constexpr int64_t kBlock = RunReader<T>::kLongestRun;
  const RunReader<T> reader(source);
  const uint64_t flip = largest ? ~uint64_t{0} : 0;
  alignas(64) T buffer[kBlock];
  for (int64_t at = 0; at < line.count; at += kBlock) {
    const int64_t count = std::min(kBlock, line.count - at);
    const T* values = reader.read(first + at * line.in_step, line.in_step, count, buffer);
    for (int64_t i = 0; i < count; ++i) shortlist.offer(key_of(values[i]) ^ flip, at + i);
  }
}

}  // namespace

TopK topk(const Tensor& source, int64_t k, int64_t signed_dim, bool largest) {
  if (is_complex(source.dtype())) fail(Code::DType, "topk: the values of ", dtype_and_shape(source), " have no order.");
  const size_t dim = resolve_dim("topk", source, signed_dim);
  Dims shape = source.shape();
  if (k < 0 || k > shape[dim]) {
    fail(Code::Shape, "topk: k is ", k, ", but dim ", dim, " of ", dtype_and_shape(source), " has ", shape[dim],
         " values.");
  }
  shape[dim] = k;
  const TopK result{Tensor::empty(source.dtype(), shape), Tensor::empty(DType::Int64, shape)};
  if (result.values.size() == 0) return result;

  std::vector<Loop> loops;
  for (size_t i = 0; i < shape.size(); ++i) {
    loops.push_back({source.shape()[i], source.strides()[i], result.values.strides()[i]});
  }
  const Loop line = std::exchange(loops[dim], {1, 0, 0});
  const DType wide = wide_dtype(source.dtype());
  const auto offer = wide == DType::Float32   ? offer_line<float>
                     : wide == DType::Float64 ? offer_line<double>
                     : wide == DType::Int64   ? offer_line<int64_t>
                                              : offer_line<uint64_t>;
  const auto item = static_cast<int64_t>(info(source.dtype()).item_size);
  auto* indices = reinterpret_cast<int64_t*>(result.indices.data());
  split_tasks(result.values.size() / k, line.count * 8, [&](int64_t begin, int64_t end) {
    Shortlist shortlist(k);
    for (Cursor at(loops, begin); begin < end; ++begin, at.advance()) {
      shortlist.clear();
      offer(source, at.in(), line, largest, shortlist);
      int64_t out = at.out();
      for (const Shortlist::Entry& entry : shortlist.finish()) {
        indices[out] = entry.index;
        std::memcpy(result.values.data() + out * item, source.data() + (at.in() + entry.index * line.in_step) * item,
                    static_cast<size_t>(item));
        out += line.out_step;
      }
    }
  });
  return result;
}

}  // namespace tensorspan
