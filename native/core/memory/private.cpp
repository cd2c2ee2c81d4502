#include "core/memory/private.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/base/error.h"

namespace tensorspan {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

class PrivateStorage final : public Storage {
 public:
  PrivateStorage(void* data, size_t size) : Storage(static_cast<std::byte*>(data), size) {}
  ~PrivateStorage() override { std::free(data()); }
};

}  // namespace

StoragePtr allocate_private(size_t size) {
  if (size == 0) return allocate(0);
  const bool is_large = size >= 2 * kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, is_large ? kHugePage : 64, size) != 0) {
    fail(Code::OutOfMemory, "Cannot allocate ", size, " bytes.");
  }
  // As NumPy does: touching huge pages for the first time is several times faster.
  if (is_large) madvise(data, size, MADV_HUGEPAGE);
  return std::make_shared<PrivateStorage>(data, size);
}

}  // namespace tensorspan
