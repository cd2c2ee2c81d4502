#include "core/file/distant_file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

namespace tensorspan {
namespace {

/// Gives each range only when it is waited for, so a read of bytes that have not arrived shows.
class LazySupplier final : public Supplier {
 public:
  explicit LazySupplier(size_t size) : bytes(size, '\0') {
    std::mt19937_64 random;
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
      const uint64_t word = random();
      std::memcpy(bytes.data() + at, &word, sizeof word);
    }
  }

  /// Each file starts one byte further on than the one before it.
  Opened open_beside(uint64_t file, const std::string& name) override { return open(file + 1, name); }
  Opened open(uint64_t file, const std::string& name) const {
    return {file, name, bytes.size() - file, bytes.substr(file, 100)};
  }

  std::unique_ptr<Transfer> request(uint64_t file, uint64_t offset, std::span<std::byte> out) override {
    requested += out.size();
    return std::make_unique<Lazy>(*this, file + offset, out);
  }

  std::string bytes;
  uint64_t requested = 0;
  uint64_t held = 0;
  uint64_t most_held = 0;

 private:
  struct Lazy final : Transfer {
    Lazy(LazySupplier& given, uint64_t from, std::span<std::byte> to) : supplier(given), start(from), out(to) {
      supplier.most_held = std::max(supplier.most_held, supplier.held += out.size());
    }
    ~Lazy() override { supplier.held -= out.size(); }
    void wait() override {
      if (!std::exchange(is_filled, true)) supplier.bytes.copy(reinterpret_cast<char*>(out.data()), out.size(), start);
    }

    LazySupplier& supplier;
    uint64_t start;
    std::span<std::byte> out;
    bool is_filled = false;
  };
};

TEST(DistantFile, GivesTheRightBytesWhateverWasAnnounced) {
  const auto supplier = std::make_shared<LazySupplier>(2 << 20);
  const FilePtr first = make_distant_file(supplier, supplier->open(0, "first"));
  const FilePtr files[] = {first, first->open_beside("second")};
  std::mt19937 random;
  const auto any_range = [&] {
    const File& file = *files[random() % 2];
    const uint64_t offset = random() % (random() % 2 ? file.size() : 20'000);
    return FileRange{&file, offset, std::min<uint64_t>(random() % (2U << random() % 20), file.size() - offset)};
  };
  for (int round = 0; round < 100; ++round) {
    std::vector<FileRange> ranges(random() % 40);
    std::ranges::generate(ranges, any_range);
    const ExpectedReads outer = expect_reads(std::span(ranges).first(ranges.size() / 2));
    const ExpectedReads inner = expect_reads(ranges);
    for (int extra = 0; extra < 10; ++extra) ranges.push_back(any_range());
    std::ranges::shuffle(ranges, random);
    for (const auto& [file, offset, size] : ranges) {
      ASSERT_TRUE(file->read(offset, size, "it") == supplier->bytes.substr(offset + (file != first.get()), size))
          << "round " << round;
    }
  }
  EXPECT_EQ(supplier->held, 0U);
}

TEST(DistantFile, FetchesALongRangeOnceInBoundedMemory) {
  const auto supplier = std::make_shared<LazySupplier>(0);
  supplier->bytes.resize(200 << 20);
  const FilePtr file = make_distant_file(supplier, supplier->open(0, "file"));
  const FileRange whole{file.get(), 0, file->size()};
  const ExpectedReads expected = expect_reads({&whole, 1});
  for (uint64_t at = 0; at < file->size(); at += 1 << 20) file->read(at, 1 << 20, "it");
  EXPECT_EQ(supplier->requested, file->size() - 100);
  EXPECT_LE(supplier->most_held, 128U << 20);
}

}  // namespace
}  // namespace tensorspan
