#include "core/cuda/foreign.h"

#include <map>
#include <mutex>
#include <thread>
#include <typeinfo>

#include "core/cuda/context.h"

namespace tensorspan::cuda {
namespace {

struct Libraries {
  std::mutex mutex;
  /// How many loans each device has. An entry outlives its last loan until the device has been waited for once more,
  /// since the release thread's own wait tells nobody of a failure.
  std::map<int, size_t> loans;
  std::atomic<bool> has_any{false};
  std::atomic<int> running_deleters{0};
  std::atomic<bool> is_stopped{false};
};

class LibraryLoan {
 public:
  explicit LibraryLoan(StoragePtr storage) : storage_(std::move(storage)) {
    auto& libraries = process_local<Libraries>();
    const std::lock_guard lock(libraries.mutex);
    ++libraries.loans[storage_->device()];
    libraries.has_any = true;
  }

  ~LibraryLoan() {
    if (fork_detector_.inherited()) return;
    const int device = storage_->device();
    release_after_work(device, [device, storage = std::move(storage_)]() mutable {
      storage.reset();
      auto& libraries = process_local<Libraries>();
      const std::lock_guard lock(libraries.mutex);
      --libraries.loans[device];
    });
  }

 private:
  StoragePtr storage_;
  ForkDetector fork_detector_;
};

}  // namespace

ForeignStorage::~ForeignStorage() {
  // A peer's release arrives under the link's locks, and a deleter may wait for the GIL.
  if (is_lent() && !is_inherited()) release_later([kept = std::move(owners)]() mutable { kept.clear(); });
}

ForeignStorage* as_foreign(Storage& storage) {
  return typeid(storage) == typeid(ForeignStorage) ? static_cast<ForeignStorage*>(&storage) : nullptr;
}

std::shared_ptr<void> make_owner(std::function<void()> deleter) {
  return {nullptr, [run = std::move(deleter), fork_detector = ForkDetector()](void*) {
            auto& libraries = process_local<Libraries>();
            ++libraries.running_deleters;
            if (!libraries.is_stopped && !fork_detector.inherited()) run();
            --libraries.running_deleters;
          }};
}

void stop_foreign_deleters() {
  auto& libraries = process_local<Libraries>();
  libraries.is_stopped = true;
  while (libraries.running_deleters > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::shared_ptr<void> lend_to_library(StoragePtr storage) {
  if (storage->size() == 0) return nullptr;
  return std::make_shared<LibraryLoan>(std::move(storage));
}

bool may_have_library_work() { return process_local<Libraries>().has_any.load(std::memory_order_relaxed); }

void finish_library_work() {
  auto& libraries = process_local<Libraries>();
  std::vector<int> devices;
  {
    const std::lock_guard lock(libraries.mutex);
    for (const auto& entry : libraries.loans) devices.push_back(entry.first);
    std::erase_if(libraries.loans, [](const auto& entry) { return entry.second == 0; });
    libraries.has_any = !libraries.loans.empty();
  }
  std::exception_ptr failure;
  for (const int device : devices) {
    try {
      synchronize(device);
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tensorspan::cuda
