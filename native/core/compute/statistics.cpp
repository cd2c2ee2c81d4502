#include "core/compute/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include "core/compute/item_elements.h"
#include "core/cpu/threads.h"
#include "core/cpu/vectorized.h"

namespace tensorspan {
namespace {

using namespace item_elements;
using Histogram = decltype(Statistics::histogram);

constexpr size_t kBins = std::tuple_size_v<Histogram>;
constexpr size_t kBatchesPerShare = 64;
/// There are this many independent sums, which the compiler may keep in a vector.
constexpr size_t kLanes = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Makes one of two passes. Calls `visit` from several threads, with values that NaN pads to a multiple of `kLanes`.
void for_each_batch(const Elements& elements, Task& task, const std::function<void(const double*, size_t)>& visit) {
  if (!elements.data) return;
  const size_t step = kBatch / elements.block_length;
  scan(*elements.data, elements.block_bytes, [&](Bytes run) {
    split_work(run.size() / elements.block_bytes, step * kBatchesPerShare, [&](size_t begin, size_t end) {
      double values[2 * kBatch];
      for (size_t at = begin; at < end; at += step) {
        const size_t blocks = std::min(step, end - at);
        const size_t count = blocks * elements.block_length;
        elements.decode(run.data() + at * elements.block_bytes, blocks, values);
        std::fill_n(values + count, kLanes, std::nan(""));
        visit(values, count);
      }
    });
    task.advance(run.size() / 2);
  });
}

struct Range {
  double low = kInfinity;
  double high = -kInfinity;
  uint64_t finite = 0;
  uint64_t infinite = 0;
};

void widen_range(const double* values, size_t count, Range* range) {
  double low[kLanes], high[kLanes];
  uint64_t finite[kLanes]{}, infinite[kLanes]{};
  std::fill_n(low, kLanes, kInfinity);
  std::fill_n(high, kLanes, -kInfinity);
  for (size_t at = 0; at < count; at += kLanes) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < kLanes; ++lane) {
      // An infinity turns into NaN, which every comparison passes over.
      const double value = values[at + lane] + (values[at + lane] - values[at + lane]);
      low[lane] = value < low[lane] ? value : low[lane];
      high[lane] = value > high[lane] ? value : high[lane];
      finite[lane] += value == value;
      infinite[lane] += std::abs(values[at + lane]) == kInfinity;
    }
  }
  *range = {std::ranges::min(low), std::ranges::max(high), std::reduce(finite, finite + kLanes),
            std::reduce(infinite, infinite + kLanes)};
}

/// Values are scaled by a power of two that brings the largest near 1, so that no sum or difference overflows.
struct Binning {
  double scale;
  double low;
  double bins_per_unit;

  /// Gives `kBins` for what is not finite.
  int32_t bin_of(double scaled) const {
    // The file may have changed since `low` was found.
    const double bin = std::abs(scaled - low) * bins_per_unit;
    const double last = bin < kBins - 1 ? bin : kBins - 1;
    return static_cast<int32_t>(scaled - scaled == 0 ? last : kBins);
  }
};

void fill_bins(const double* values, size_t count, Binning binning, double* sum, Histogram* histogram) {
  double sums[kLanes]{};
  int32_t bins[kBatch];
  for (size_t at = 0; at < count; at += kLanes) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const double scaled = values[at + lane] * binning.scale;
      sums[lane] += scaled - scaled == 0 ? scaled : 0;
      bins[at + lane] = binning.bin_of(scaled);
    }
  }
  *sum = std::reduce(sums, sums + kLanes);
  // Neighbours mostly share a bin, and would wait for each other on one counter.
  uint32_t counts[4][kBins + 1]{};
  for (size_t at = 0; at < count; at += 4) {
    for (size_t lane = 0; lane < 4; ++lane) ++counts[lane][bins[at + lane]];
  }
  for (size_t bin = 0; bin < kBins; ++bin) {
    (*histogram)[bin] = counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
  }
}

Range measure_range(const Elements& elements, Statistics& statistics, Task& task) {
  Range all;
  std::mutex mutex;
  const auto add = [&](const Range& range, uint64_t count) {
    const std::lock_guard lock(mutex);
    all.low = std::min(all.low, range.low);
    all.high = std::max(all.high, range.high);
    statistics.finite += range.finite;
    statistics.infinite += range.infinite;
    statistics.nan += count - range.finite - range.infinite;
  };
  const auto widen = vectorized<widen_range>();
  for_each_batch(elements, task, [&](const double* values, size_t count) {
    Range range;
    widen(values, count, &range);
    add(range, count);
  });
  for (const auto& [value, count] : elements.counted) {
    if (count == 0) continue;
    add(std::isfinite(value) ? Range{value, value, count, 0} : Range{.infinite = std::isinf(value) ? count : 0}, count);
  }
  return all;
}

void measure_spread(const Elements& elements, const Range& range, Statistics& statistics, Task& task) {
  const double scale = std::ldexp(1.0, -std::clamp(std::ilogb(std::max(-range.low, range.high)), -1000, 1000));
  const double width = range.high * scale - range.low * scale;
  const Binning binning{scale, range.low * scale, width > 0 ? kBins / width : 0};
  long double total = 0;
  std::mutex mutex;
  const auto fill = vectorized<fill_bins>();
  for_each_batch(elements, task, [&](const double* values, size_t count) {
    double sum = 0;
    Histogram histogram;
    fill(values, count, binning, &sum, &histogram);
    const std::lock_guard lock(mutex);
    total += sum;
    for (size_t bin = 0; bin < kBins; ++bin) statistics.histogram[bin] += histogram[bin];
  });
  for (const auto& [value, count] : elements.counted) {
    if (count == 0 || !std::isfinite(value)) continue;
    total += static_cast<long double>(value * scale) * count;
    statistics.histogram[binning.bin_of(value * scale)] += count;
  }
  const double mean = static_cast<double>(total / statistics.finite) / scale;
  statistics.mean = Value::from_float(std::clamp(mean, range.low, range.high));
}

/// Finds the range of integers that a double would round.
template <typename Integer>
void find_exact_range(const Elements& elements, Value (*to_value)(Integer), Statistics& statistics, Task& task) {
  const bool has_zeros = !elements.counted.empty() && elements.counted[0].second > 0;
  Integer low = has_zeros ? 0 : std::numeric_limits<Integer>::max();
  Integer high = has_zeros ? 0 : std::numeric_limits<Integer>::min();
  scan(*elements.data, sizeof(Integer), [&](Bytes run) {
    task.advance();
    for (const Integer value : std::span(reinterpret_cast<const Integer*>(run.data()), run.size() / sizeof(Integer))) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  });
  statistics.min = to_value(low);
  statistics.max = to_value(high);
}

}  // namespace

Statistics statistics_of(const Item& item, Task& task) {
  const Elements elements = elements_of(item, task);
  Statistics statistics;
  const Range range = measure_range(elements, statistics, task);
  if (statistics.finite == 0) return statistics;
  statistics.min = Value::from_float(range.low);
  statistics.max = Value::from_float(range.high);
  measure_spread(elements, range, statistics, task);
  if (std::max(-range.low, range.high) > kMaxSize) {
    if (item.dtype == "int64") find_exact_range(elements, Value::from_int, statistics, task);
    if (item.dtype == "uint64") find_exact_range(elements, Value::from_uint, statistics, task);
  }
  return statistics;
}

}  // namespace tensorspan
