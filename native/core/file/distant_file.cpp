#include "core/file/distant_file.h"

#include <algorithm>

#include "core/base/running_task.h"
#include "core/file/read_ahead.h"

namespace tensorspan {
namespace {

/// What the files of one checkpoint share.
class DistantSet {
 public:
  explicit DistantSet(std::shared_ptr<Supplier> given) : supplier(std::move(given)) {}

  ExpectedReads expect(std::span<const ReadAhead::Range> ranges) {
    auto ahead = std::make_shared<ReadAhead>(supplier, ranges);
    const std::lock_guard lock(mutex_);
    std::erase_if(expected_, [](const auto& each) { return each.second.expired(); });
    expected_.emplace_back(RunningTask::current(), ahead);
    return ahead;
  }

  /// Asks the running task's oldest list first, which looks furthest ahead. Other tasks' lists are left to them.
  size_t read_expected(uint64_t file, uint64_t offset, std::span<std::byte> out) {
    std::vector<std::shared_ptr<ReadAhead>> own;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [task, ahead] : expected_) {
        if (task == RunningTask::current()) own.push_back(ahead.lock());
      }
    }
    for (const std::shared_ptr<ReadAhead>& ahead : own) {
      if (const size_t count = ahead ? ahead->read_some(file, offset, out) : 0) return count;
    }
    return 0;
  }

  const std::shared_ptr<Supplier> supplier;

 private:
  std::mutex mutex_;
  std::vector<std::pair<const Task*, std::weak_ptr<ReadAhead>>> expected_;
};

class DistantFile final : public File {
 public:
  DistantFile(std::shared_ptr<DistantSet> set, Supplier::Opened opened)
      : File(std::move(opened.name), opened.size, Access::Distant),
        set_(std::move(set)),
        number_(opened.number),
        start_(std::move(opened.start)) {}

  FilePtr open_beside(const std::string& name) const override {
    return std::make_shared<DistantFile>(set_, set_->supplier->open_beside(number_, name));
  }

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    size_t done = offset < start_.size() ? start_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset) : 0;
    while (done < out.size()) {
      const size_t count = set_->read_expected(number_, offset + done, out.subspan(done));
      if (count == 0) break;
      done += count;
    }
    std::vector<std::unique_ptr<Supplier::Transfer>> transfers;
    for (const uint64_t step = ReadAhead::request_size(out.size() - done); done < out.size(); done += step) {
      const auto run = out.subspan(done, std::min<uint64_t>(step, out.size() - done));
      transfers.push_back(set_->supplier->request(number_, offset + done, run));
    }
    for (const auto& transfer : transfers) transfer->wait();
    return out.size();
  }

  ExpectedReads expect(std::span<const FileRange> ranges) const override {
    std::vector<ReadAhead::Range> wanted;
    for (const auto& [given, offset, size] : ranges) {
      const auto* file = dynamic_cast<const DistantFile*>(given);
      if (file == nullptr || file->set_ != set_ || offset > file->size() || size > file->size() - offset) continue;
      const uint64_t start = std::max<uint64_t>(offset, file->start_.size());
      if (start < offset + size) wanted.push_back({file->number_, start, offset + size - start});
    }
    return set_->expect(wanted);
  }

  std::shared_ptr<DistantSet> set_;
  uint64_t number_;
  std::string start_;
};

}  // namespace

FilePtr make_distant_file(std::shared_ptr<Supplier> supplier, Supplier::Opened opened) {
  return std::make_shared<DistantFile>(std::make_shared<DistantSet>(std::move(supplier)), std::move(opened));
}

}  // namespace tensorspan
