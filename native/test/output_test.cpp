#include "core/file/file_output.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "core/base/error.h"
#include "core/file/path.h"

namespace tensorspan {
namespace {

using Names = std::vector<std::string>;

std::string noise(size_t size, uint64_t seed) {
  std::string bytes = std::to_string(std::mt19937_64(seed)()) + "|";
  while (bytes.size() < size) bytes += bytes + std::to_string(bytes.size());
  return bytes.substr(0, size);
}

class OutputTest : public testing::Test {
 protected:
  void SetUp() override {
    folder = testing::TempDir() + "output-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    folder += "/";
    path = folder + "file";
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string contents() const {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
  }

  std::string folder;
  std::string path;
};

TEST_F(OutputTest, LeavesTheOldFileAndNothingElseUntilItIsCommitted) {
  std::ofstream(path) << "old";
  for (const bool is_parked : {false, true}) {
    FileOutput output(path);
    output.write(noise(1 << 20, 1));
    output.seal(false);
    if (is_parked) output.park();
  }
  EXPECT_EQ(contents(), "old");
  EXPECT_EQ(list_folder(folder), Names{"file"});
}

TEST_F(OutputTest, AgreesWithAStringOverRandomEdits) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 12; ++round) {
    FileOutput output(path, round == 0);
    std::string model;
    for (int step = 0; step < 25; ++step) {
      const size_t size = random() % (size_t{2} << random() % 21);
      const size_t at = random() % (model.size() + 1);
      std::string bytes = noise(size, random());
      std::string inside = bytes.substr(0, model.size() - at);
      switch (random() % 6) {
        case 0:
          output.pad_to(model.size() + size);
          model.resize(model.size() + size);
          break;
        case 1:
          output.overwrite(at, std::as_bytes(std::span(inside)));
          model.replace(at, inside.size(), inside);
          break;
        case 2:
          output.read(at, std::as_writable_bytes(std::span(inside)));
          ASSERT_TRUE(inside == model.substr(at, inside.size()));
          break;
        case 3:
          output.set_header(at, bytes);
          model.replace(0, at, bytes);
          break;
        default:
          output.write(bytes);
          model += bytes;
      }
      ASSERT_EQ(output.size(), model.size());
    }
    output.commit(round == 0);
    ASSERT_TRUE(contents() == model) << "round " << round;
  }
}

TEST_F(OutputTest, ResizesTheHeaderByWholeBlocks) {
  const std::string data = noise(3 << 20, 2);
  for (const size_t size : {size_t{100}, size_t{100 + 4096}, size_t{100 + 5 * 4096}}) {
    FileOutput output(path);
    output.pad_to(100 + 2 * 4096);
    output.write(data);
    output.set_header(100 + 2 * 4096, noise(size, 3));
    output.write("end");
    output.commit(false);
    EXPECT_TRUE(contents() == noise(size, 3) + data + "end") << size;
  }
}

TEST_F(OutputTest, GivesBackTheRoomThatItTookAhead) {
  FileOutput output(path);
  output.write(noise(8 << 20, 4));
  output.commit(false);
  struct stat status{};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_LT(status.st_blocks * 512, 9 << 20);
}

TEST_F(OutputTest, ReportsTheFileSizeLimitInsteadOfDyingOfItsSignal) {
  const auto write_past_the_limit = [&] {
    const rlimit limit{1 << 20, 1 << 20};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      FileOutput output(path);
      output.write(noise(2 << 20, 5));
    } catch (const Error& error) {
      _exit(error.system_error());
    }
  };
  EXPECT_EXIT(write_past_the_limit(), testing::ExitedWithCode(EFBIG), "");
}

}  // namespace
}  // namespace tensorspan
