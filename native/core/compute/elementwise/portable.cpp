#include "core/compute/elementwise/table.h"

namespace tensorspan::elementwise {
namespace {

template <typename T>
T select(uint8_t condition, T a, T b) {
  return condition != 0 ? a : b;
}

}  // namespace

constinit const Operations kPortableOperations{kUnary, kBinary};

Kernel cube_kernel(DType dtype) { return kernel_of<Cube>(dtype); }

Kernel select_kernel(size_t item_size) {
  if (item_size == 1) return in_vectors<uint8_t, select<uint8_t>>();
  if (item_size == 2) return in_vectors<uint16_t, select<uint16_t>>();
  if (item_size == 4) return in_vectors<uint32_t, select<uint32_t>>();
  if (item_size == 8) return in_vectors<uint64_t, select<uint64_t>>();
  return one_by_one<select<std::complex<double>>>();
}

}  // namespace tensorspan::elementwise
