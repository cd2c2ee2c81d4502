#include "core/dlpack/dlpack.h"

#include <dlpack.h>
#include <gtest/gtest.h>

#include <cstring>
#include <functional>

#include "core/base/error.h"
#include "core/memory/stats.h"

namespace tensorspan {
namespace {

/// Another library's float32[2, 3].
struct Foreign {
  float values[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  int64_t shape[2] = {2, 3};
  int64_t strides[2] = {3, 1};
  int deletions = 0;
  DLManagedTensorVersioned managed{
      {1, 0},
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; },
      0,
      {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0},
  };
  DLTensor& tensor = managed.dl_tensor;
};

TEST(DLPack, NumbersMatchTheOfficialHeader) {
  const std::pair<const char*, int> codes[] = {
      {"bool", kDLBool},
      {"int8", kDLInt},
      {"uint64", kDLUInt},
      {"float16", kDLFloat},
      {"bfloat16", kDLBfloat},
      {"complex32", kDLComplex},
      {"complex64", kDLComplex},
      {"float8_e3m4", kDLFloat8_e3m4},
      {"float8_e4m3", kDLFloat8_e4m3},
      {"float8_e4m3b11fnuz", kDLFloat8_e4m3b11fnuz},
      {"float8_e4m3fn", kDLFloat8_e4m3fn},
      {"float8_e4m3fnuz", kDLFloat8_e4m3fnuz},
      {"float8_e5m2", kDLFloat8_e5m2},
      {"float8_e5m2fnuz", kDLFloat8_e5m2fnuz},
      {"float8_e8m0fnu", kDLFloat8_e8m0fnu},
  };
  for (const auto& [name, code] : codes) EXPECT_EQ(info(*find_dtype(name)).dlpack_code.value(), code) << name;
  EXPECT_EQ(kDLDeviceCudaHost, kDLCUDAHost);
  EXPECT_EQ(kDLFlagCopied, DLPACK_FLAG_BITMASK_IS_COPIED);
  EXPECT_EQ(sizeof(DLManagedTensor), sizeof(::DLManagedTensor));
  EXPECT_EQ(offsetof(DLManagedTensor, deleter), offsetof(::DLManagedTensor, deleter));
}

TEST(DLPack, OurOwnExportComesBackAsTheSameStorage) {
  for (const DTypeInfo& type : dtypes()) {
    if (!type.dlpack_code) continue;
    const Tensor view(allocate(256), type.dtype, {2, 3}, {-1, 2}, 32);
    for (const Tensor& back : {import_dlpack(export_dlpack(view)), import_dlpack(export_dlpack_legacy(view))}) {
      EXPECT_EQ(back.storage(), view.storage());
      EXPECT_EQ(back.dtype(), view.dtype());
      EXPECT_EQ(back.data(), view.data());
      EXPECT_EQ(back.strides(), view.strides());
    }
    EXPECT_EQ(view.storage().use_count(), 1);
  }
}

TEST(DLPack, AReversedViewSpansExactlyItsExtent) {
  Foreign foreign;
  foreign.strides[0] = -3;
  foreign.tensor.byte_offset = 4 * sizeof(float);
  {
    const Tensor tensor = import_dlpack(&foreign.managed);
    EXPECT_EQ(tensor.data(), reinterpret_cast<std::byte*>(&foreign.values[4]));
    EXPECT_EQ(tensor.storage()->data(), reinterpret_cast<std::byte*>(&foreign.values[1]));
    EXPECT_EQ(tensor.storage()->size(), 24u);
    EXPECT_FALSE(tensor.is_shared());
    EXPECT_EQ(foreign.deletions, 0);
  }
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, AcceptsWhatTheStandardLeavesOptional) {
  Foreign foreign;
  foreign.managed.version.minor = 99;
  foreign.managed.deleter = nullptr;
  foreign.tensor.strides = nullptr;
  foreign.tensor.device.device_type = kDLCUDAHost;
  EXPECT_EQ(import_dlpack(&foreign.managed).strides(), (Dims{3, 1}));

  foreign.shape[0] = 0;
  foreign.tensor.data = nullptr;
  EXPECT_EQ(import_dlpack(&foreign.managed).shape(), (Dims{0, 3}));

  foreign.tensor = {foreign.values, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
  EXPECT_EQ(import_dlpack(&foreign.managed).size(), 1);
}

TEST(DLPack, MisalignedDataIsACountedCopy) {
  Foreign foreign;
  foreign.tensor.byte_offset = 1;
  const uint64_t before = memory_stats().copied_bytes;
  const Tensor tensor = import_dlpack(&foreign.managed);
  EXPECT_EQ(std::memcmp(tensor.data(), reinterpret_cast<char*>(foreign.values) + 1, 24), 0);
  EXPECT_EQ(memory_stats().copied_bytes - before, 24u);
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, ReadOnlyCrossesBothWaysOrIsRefused) {
  const Tensor writable = Tensor::empty(DType::Int8, {4});
  DLManagedTensorVersioned* marked = export_dlpack(writable);
  marked->flags |= kDLFlagReadOnly;
  const Tensor tensor = import_dlpack(marked);
  EXPECT_THROW(export_dlpack_legacy(tensor), Error);
  DLManagedTensorVersioned* exported = export_dlpack(tensor, true);
  EXPECT_EQ(exported->flags, kDLFlagReadOnly | kDLFlagCopied);
  run_deleter(exported);
}

TEST(DLPack, AMalformedStructIsRefusedAndStaysWithTheCaller) {
  const std::pair<const char*, std::function<void(Foreign&)>> faults[] = {
      {"version is 2.0", [](Foreign& f) { f.managed.version.major = 2; }},
      {"device type 10", [](Foreign& f) { f.tensor.device.device_type = kDLROCM; }},
      {"type code 3", [](Foreign& f) { f.tensor.dtype.code = kDLOpaqueHandle; }},
      {"24 bits", [](Foreign& f) { f.tensor.dtype.bits = 24; }},
      {"4 lane", [](Foreign& f) { f.tensor.dtype.lanes = 4; }},
      {"rank is -1", [](Foreign& f) { f.tensor.ndim = -1; }},
      {"rank is 65", [](Foreign& f) { f.tensor.ndim = 65; }},
      {"shape is null", [](Foreign& f) { f.tensor.shape = nullptr; }},
      {"data is null", [](Foreign& f) { f.tensor.data = nullptr; }},
      {"negative dim", [](Foreign& f) { f.shape[1] = -3; }},
      {"too large", [](Foreign& f) { f.shape[0] = INT64_MAX; }},
      {"span over", [](Foreign& f) { f.strides[0] = INT64_MIN; }},
      {"address space", [](Foreign& f) { f.tensor.byte_offset = UINT64_MAX; }},
      {"address space", [](Foreign& f) { f.strides[0] = -(int64_t{1} << 50); }},
  };
  for (const auto& [cause, spoil] : faults) {
    Foreign foreign;
    spoil(foreign);
    try {
      import_dlpack(&foreign.managed);
      ADD_FAILURE() << "Accepted: " << cause;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::DLPack) << cause;
      EXPECT_NE(std::strstr(error.what(), cause), nullptr) << error.what();
    }
    EXPECT_EQ(foreign.deletions, 0) << cause;
  }
}

}  // namespace
}  // namespace tensorspan
