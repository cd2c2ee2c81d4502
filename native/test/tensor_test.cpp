#include "core/tensor/tensor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "core/base/error.h"
#include "core/memory/stats.h"
#include "core/tensor/copy.h"

namespace tensorspan {
namespace {

std::optional<Code> view_failure(Dims shape, Dims strides, int64_t offset) {
  try {
    Tensor(allocate(64), DType::Float32, std::move(shape), std::move(strides), offset);
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

TEST(Dims, BehaveAsAVectorDoesOnBothSidesOfTheirOwnRoom) {
  std::mt19937 random(1);
  Dims dims;
  std::vector<int64_t> expected;
  for (int64_t step = 0; step < 5000; ++step) {
    const auto at = static_cast<ptrdiff_t>(random() % (expected.size() + 1));
    switch (random() % 5) {
      case 0:
        dims.insert(dims.begin() + at, step);
        expected.insert(expected.begin() + at, step);
        break;
      case 1:
        if (at == std::ssize(expected)) break;
        dims.erase(dims.begin() + at);
        expected.erase(expected.begin() + at);
        break;
      case 2:
        expected.resize(random() % 10, step);
        dims.resize(expected.size(), step);
        break;
      case 3:
        dims = Dims(std::as_const(dims));
        break;
      default:
        dims = Dims(std::move(dims));
    }
    ASSERT_TRUE(std::ranges::equal(dims, expected)) << step;
  }
}

TEST(Tensor, AcceptsViewsThatEndAtEitherEdgeOfTheStorage) {
  EXPECT_EQ(view_failure({4, 4}, {4, 1}, 0), std::nullopt);
  EXPECT_EQ(view_failure({16}, {-1}, 60), std::nullopt);
  EXPECT_EQ(view_failure({1000000}, {0}, 60), std::nullopt);
  EXPECT_EQ(view_failure({0, 5}, {5, 1}, 4096), std::nullopt);
}

TEST(Tensor, RefusesViewsThatLeaveTheStorageOrAreMisaligned) {
  EXPECT_EQ(view_failure({4, 4}, {4, 1}, 4), Code::Shape);
  EXPECT_EQ(view_failure({16}, {-1}, 56), Code::Shape);
  EXPECT_EQ(view_failure({}, {}, 64), Code::Shape);
  EXPECT_EQ(view_failure({}, {}, INT64_MAX), Code::Shape);
  EXPECT_EQ(view_failure({2}, {1}, 2), Code::Shape);
  EXPECT_EQ(view_failure({-1}, {1}, 0), Code::Shape);
  EXPECT_EQ(view_failure({2}, {INT64_MIN}, 0), Code::TooLarge);
  EXPECT_EQ(view_failure({int64_t{1} << 32, int64_t{1} << 32}, {0, 0}, 0), Code::TooLarge);
}

/// A view with permuted, gapped, reversed and repeated dims, over random bytes.
Tensor random_view(DType dtype, std::mt19937& random) {
  const size_t rank = random() % 5;
  Dims shape(rank);
  for (int64_t& dim : shape) dim = 1 + random() % (rank <= 2 ? 150 : 9);
  std::vector<size_t> order(rank);
  for (size_t i = 0; i < rank; ++i) order[i] = i;
  std::shuffle(order.begin(), order.end(), random);

  Dims strides(rank);
  int64_t step = 1;
  for (const size_t dim : order) {
    const int64_t factor = std::array{1, 1, 1, 1, -1, 2, 0}[random() % 7];
    strides[dim] = step * factor;
    if (factor != 0) step *= shape[dim] * std::abs(factor);
  }
  const Extent extent = extent_of(shape, strides, dtype);
  StoragePtr storage = allocate(extent.size());
  std::generate_n(storage->data(), storage->size(), [&] { return static_cast<std::byte>(random()); });
  return {storage, dtype, shape, strides, -extent.low};
}

TEST(Clone, PacksAnyLayoutInRowMajorOrder) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Int64, DType::Complex128}) {
    const auto item = static_cast<int64_t>(info(dtype).item_size);
    for (int round = 0; round < 200; ++round) {
      const Tensor view = random_view(dtype, random);
      const Tensor copy = clone(view);
      ASSERT_TRUE(copy.is_contiguous() && copy.is_shared());
      for (int64_t index = 0; index < view.size(); ++index) {
        int64_t at = 0;
        for (int64_t rest = index, dim = std::ssize(view.shape()); dim-- > 0; rest /= view.shape()[dim]) {
          at += rest % view.shape()[dim] * view.strides()[dim];
        }
        ASSERT_EQ(std::memcmp(copy.data() + index * item, view.data() + at * item, item), 0)
            << to_string(view.shape()) << " by " << to_string(view.strides()) << " at " << index;
      }
    }
  }
}

TEST(Clone, CountsOneCopyOfTheResultsSize) {
  const Tensor repeated(allocate(4, Fill::Zero), DType::Float32, {10, 10}, {0, 0}, 0);
  const MemoryStats before = memory_stats();
  clone(repeated);
  EXPECT_EQ(memory_stats().copies - before.copies, 1u);
  EXPECT_EQ(memory_stats().copied_bytes - before.copied_bytes, 400u);
}

}  // namespace
}  // namespace tensorspan
