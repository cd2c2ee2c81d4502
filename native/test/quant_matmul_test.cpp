// CMakeLists.txt runs these tests on each instruction set.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>

#include "core/base/error.h"
#include "core/cpu/isa.h"
#include "core/cpu/threads.h"
#include "core/quant/quant.h"
#include "core/tensor/cast.h"

namespace tensorspan {
namespace {

using Floats = std::vector<float>;

constexpr float kLargestWeight = 8;

/// Ends `gap` bytes before a page that cannot be read, as a mapped file may.
class Fenced final : public Storage {
 public:
  Fenced(size_t size, size_t gap) : Fenced(size, gap, (size + gap) / page() * page() + page()) {}
  ~Fenced() override { munmap(fence_ - room_, room_ + page()); }

 private:
  Fenced(size_t size, size_t gap, size_t room)
      : Storage(map(room) - gap - size, size), fence_(data() + size + gap), room_(room) {}

  static size_t page() { return static_cast<size_t>(getpagesize()); }
  static std::byte* map(size_t room) {
    void* start = mmap(nullptr, room + page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EQ(mprotect(start, room, PROT_READ | PROT_WRITE), 0);
    return static_cast<std::byte*>(start) + room;
  }

  std::byte* fence_;
  size_t room_;
};

Item item_of(const QuantType& type, int64_t rows, int64_t length, size_t gap = 0) {
  const Dims bytes{rows, static_cast<int64_t>(length / type.block_length * type.block_bytes)};
  Item item;
  item.layout = layout::kQuantized;
  item.dtype = type.name;
  item.shape = {rows, length};
  const auto storage = std::make_shared<Fenced>(bytes[0] * bytes[1], gap);
  item.parts.push_back({"data", Tensor(storage, DType::UInt8, bytes, contiguous_strides(bytes), 0), ""});
  return item;
}

/// Random bytes reach bit patterns that a quantizer would not. Only blocks of like size are kept, so none hides
/// another.
Item random_weights(const QuantType& type, int64_t rows, int64_t length, size_t gap = 0) {
  constexpr size_t kKinds = 41;
  std::mt19937 random(type.ggml_id);
  std::vector<std::byte> kinds(kKinds * type.block_bytes);
  Floats values(type.block_length);
  for (size_t kept = 0; kept < kKinds;) {
    std::byte* block = kinds.data() + kept * type.block_bytes;
    for (size_t at = 0; at < type.block_bytes; ++at) block[at] = static_cast<std::byte>(random());
    type.dequantize(block, values.data(), 1);
    kept += std::ranges::all_of(values, [](float value) { return std::abs(value) <= kLargestWeight; }) &&
            std::ranges::any_of(values, [](float value) { return std::abs(value) > kLargestWeight / 32; });
  }
  Item item = item_of(type, rows, length, gap);
  const Tensor& data = item.parts[0].tensor;
  for (size_t at = 0; at < data.byte_length(); at += type.block_bytes) {
    std::memcpy(data.data() + at, kinds.data() + random() % kKinds * type.block_bytes, type.block_bytes);
  }
  return item;
}

float* values_of(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data()); }
Floats to_vector(const Tensor& tensor) { return {values_of(tensor), values_of(tensor) + tensor.size()}; }

/// Values that rounding to 8 bits leaves as they are, with scales that differ from group to group.
Tensor exact_x(Dims shape) {
  std::mt19937 random(1);
  const Tensor x = Tensor::empty(DType::Float32, std::move(shape));
  float scale = 0;
  for (int64_t at = 0; at < x.size(); ++at) {
    if (at % 32 == 0) scale = std::ldexp(random() % 2 ? 1.0f : -1.0f, -5 - static_cast<int>(random() % 3));
    values_of(x)[at] = scale * static_cast<float>(at % 32 == 5 ? 127 : static_cast<int>(random() % 255) - 127);
  }
  return x;
}

/// Against dequantizing and multiplying in float64. Each element of x may be off by `x_error`.
void expect_product(const Item& weights, const Tensor& x, double x_error = 0) {
  const int64_t rows = weights.shape[0];
  const int64_t length = weights.shape[1];
  const Tensor dense = dequantize(weights);
  const Floats actual = to_vector(matmul_t(weights, x));
  ASSERT_EQ(static_cast<int64_t>(actual.size()), x.size() / length * rows);
  for (int64_t at = 0; at < static_cast<int64_t>(actual.size()); ++at) {
    const float* weight = values_of(dense) + at % rows * length;
    const float* value = values_of(x) + at / rows * length;
    double sum = 0;
    double allowed = 0;
    for (int64_t i = 0; i < length; ++i) {
      sum += double{weight[i]} * value[i];
      allowed += __builtin_fabs(value[i]) * kLargestWeight * 1e-6 + __builtin_fabs(weight[i]) * x_error;
    }
    ASSERT_NEAR(actual[at], sum, allowed)
        << weights.dtype << to_string(weights.shape) << " by " << to_string(x.shape()) << " at " << at;
  }
}

std::vector<QuantType> computable_types() {
  std::vector<QuantType> types;
  std::ranges::copy_if(quant_types(), std::back_inserter(types), [](auto& type) { return type.dequantize != nullptr; });
  EXPECT_GE(types.size(), 14u);
  return types;
}

/// More than two spans, and no whole number of them or of vectors, where the type allows.
int64_t odd_length(const QuantType& type) {
  return static_cast<int64_t>((587 + type.block_length - 1) / type.block_length * type.block_length);
}

std::string refusal(const Item& weights, const Tensor& x, Code code) {
  try {
    matmul_t(weights, x);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code);
    return error.what();
  }
  return "accepted";
}

class MatmulT : public testing::Test {
  void SetUp() override {
    const char* wanted = std::getenv("TENSORSPAN_ISA");
    if (wanted != nullptr && *wanted != '\0' && name_of(active_isa()) != wanted) {
      GTEST_SKIP() << "This processor lacks " << wanted << ".";
    }
  }
};

TEST_F(MatmulT, MatchesFloat64ForEveryTypeWithoutReadingPastTheWeights) {
  for (const QuantType& type : computable_types()) {
    const Item weights = random_weights(type, 53, odd_length(type));
    for (const int64_t rows : {1, 3, 9}) expect_product(weights, exact_x({rows, odd_length(type)}));
  }
}

TEST_F(MatmulT, TakesOneBlockAtAnOddAddress) {
  for (const QuantType& type : computable_types()) {
    const auto length = static_cast<int64_t>(type.block_length);
    const Item weights = random_weights(type, 1, length, type.block_bytes % 2 + 1);
    for (const int64_t rows : {1, 4}) expect_product(weights, exact_x({rows, length}));
  }
}

TEST_F(MatmulT, TakesMoreRowsThanOneBatch) {
  expect_product(random_weights(*find_quant_type("q4_0"), 99, 64), exact_x({263, 64}));
  expect_product(random_weights(*find_quant_type("f16"), 5, 4099), exact_x({27, 4099}));
}

TEST_F(MatmulT, DoesNotOverflowWhenAllIntegersAreAtTheirLimit) {
  for (const QuantType& type : computable_types()) {
    if (type.quantize == nullptr) continue;
    for (const float sign : {1.0f, -1.0f}) {
      const Item weights = item_of(type, 1, 256);
      Floats values(256, sign * kLargestWeight * 0.98f);
      for (size_t at = 0; at < values.size(); at += 16) values[at] = -sign * kLargestWeight;
      type.quantize(values.data(), weights.parts[0].tensor.data(), 256 / type.block_length);
      for (const int64_t rows : {1, 4}) {
        const Tensor x = Tensor::empty(DType::Float32, {rows, 256});
        std::fill_n(values_of(x), x.size(), 127.0f);
        expect_product(weights, x);
      }
    }
  }
}

TEST_F(MatmulT, MovesEachElementOfXByAtMostHalfAStep) {
  std::mt19937 random(2);
  const Tensor x = Tensor::empty(DType::Float32, {5, 32});
  std::generate_n(values_of(x), x.size(), [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  const QuantType& type = *find_quant_type("q8_0");
  const Item identity = item_of(type, 32, 32);
  Floats values(32 * 32);
  for (size_t at = 0; at < values.size(); at += 33) values[at] = 127.0f / 32;
  type.quantize(values.data(), identity.parts[0].tensor.data(), 32);
  expect_product(identity, x, 1.0 / 254);
}

TEST_F(MatmulT, GivesNaNForJustTheRowOfXThatHasOne) {
  for (const QuantType& type : computable_types()) {
    const int64_t length = odd_length(type);
    const Item weights = random_weights(type, 3, length);
    for (const int64_t rows : {2, 5}) {
      for (const float special : {NAN, INFINITY}) {
        const Tensor x = exact_x({rows, length});
        values_of(x)[2 * length - 1] = special;
        const Floats result = to_vector(matmul_t(weights, x));
        for (size_t at = 0; at < result.size(); ++at) {
          const bool is_marked = std::isnan(special) ? std::isnan(result[at]) : !std::isfinite(result[at]);
          EXPECT_EQ(is_marked, at / 3 == 1) << type.name << " at " << at;
        }
      }
    }
  }
}

TEST_F(MatmulT, TakesZerosAndTinyValues) {
  const Item weights = random_weights(*find_quant_type("q4_k"), 2, 256);
  const Tensor x = exact_x({256});
  for (int at = 0; at < 256; ++at) values_of(x)[at] *= 0x1p-120f;
  const Floats tiny = to_vector(matmul_t(weights, x));
  const Floats ordinary = to_vector(matmul_t(weights, exact_x({256})));
  EXPECT_NEAR(tiny[0] * 0x1p120f, ordinary[0], 0.5);
  std::fill_n(values_of(x), 256, 0.0f);
  EXPECT_EQ(to_vector(matmul_t(weights, x)), Floats(2));
}

TEST_F(MatmulT, TakesAnyRankStridesAndFloatDtype) {
  const Item weights = random_weights(*find_quant_type("q5_1"), 7, 96);
  const Tensor base = exact_x({96, 6});
  const Tensor view(base.storage(), DType::Float32, {2, 3, 96}, {3, 1, 6}, 0);
  const Tensor expected = matmul_t(weights, cast(view, DType::Float32));
  EXPECT_EQ(expected.shape(), (Dims{2, 3, 7}));
  EXPECT_EQ(to_vector(matmul_t(weights, view)), to_vector(expected));
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float64}) {
    EXPECT_EQ(to_vector(matmul_t(weights, cast(view, dtype))), to_vector(expected));
  }
  EXPECT_EQ(matmul_t(weights, exact_x({96})).shape(), Dims{7});
  EXPECT_TRUE(expected.is_shared());
  EXPECT_FALSE(matmul_t(weights, view, false).is_shared());
}

TEST_F(MatmulT, TakesEmptyOperands) {
  const QuantType& type = *find_quant_type("q8_0");
  EXPECT_EQ(matmul_t(item_of(type, 3, 32), exact_x({0, 32})).shape(), (Dims{0, 3}));
  EXPECT_EQ(matmul_t(item_of(type, 0, 32), exact_x({2, 32})).shape(), (Dims{2, 0}));
  EXPECT_EQ(to_vector(matmul_t(item_of(type, 3, 0), exact_x({2, 0}))), Floats(6));
}

TEST_F(MatmulT, GivesTheSameBitsOnAnyNumberOfThreads) {
  const size_t before = thread_count();
  for (const char* name : {"q4_k", "f16", "iq4_nl"}) {
    const Item weights = random_weights(*find_quant_type(name), 1031, 512);
    for (const int64_t rows : {1, 7}) {
      const Tensor x = exact_x({rows, 512});
      set_thread_count(1);
      const Floats alone = to_vector(matmul_t(weights, x));
      set_thread_count(3);
      EXPECT_TRUE(to_vector(matmul_t(weights, x)) == alone) << name;
      if (rows == 1) expect_product(weights, x);
    }
  }
  set_thread_count(before);
}

TEST_F(MatmulT, RefusesOperandsThatDoNotFit) {
  const Item weights = item_of(*find_quant_type("q4_0"), 3, 64);
  EXPECT_EQ(refusal(weights, exact_x({2, 32}), Code::Shape),
            "matmulT: last dimensions differ. The weights are q4_0[3, 64] and x is float32[2, 32].");
  EXPECT_NE(refusal(weights, exact_x({}), Code::Shape).find("float32[]"), std::string::npos);
  EXPECT_NE(refusal(weights, Tensor::empty(DType::Int32, {64}), Code::DType).find("int32[64]"), std::string::npos);
  const Item vector = quantize(exact_x({64}), "q4_0");
  EXPECT_NE(refusal(vector, exact_x({64}), Code::Shape).find("two dimensions"), std::string::npos);
  const Item carried = item_of(*find_quant_type("iq2_xxs"), 1, 256);
  EXPECT_NE(refusal(carried, exact_x({256}), Code::Unsupported).find("iq2_xxs"), std::string::npos);
}

}  // namespace
}  // namespace tensorspan
