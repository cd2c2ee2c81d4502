#include "core/memory/private.h"

#include "core/base/error.h"
#include "core/os/page_hints.h"
#include "core/os/pages.h"

namespace tensorspan {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

class PrivateStorage final : public Storage {
 public:
  PrivateStorage(void* data, size_t size) : Storage(static_cast<std::byte*>(data), size) {}
  ~PrivateStorage() override { os::free_aligned(data()); }
};

}  // namespace

StoragePtr allocate_private(size_t size) {
  if (size == 0) return allocate(0);
  const bool is_large = size >= 2 * kHugePage;
  void* const data = os::allocate_aligned(size, is_large ? kHugePage : 64);
  if (data == nullptr) fail(Code::OutOfMemory, "Cannot allocate ", size, " bytes.");
  if (is_large) os::prefer_huge_pages({static_cast<std::byte*>(data), size});
  return std::make_shared<PrivateStorage>(data, size);
}

}  // namespace tensorspan
