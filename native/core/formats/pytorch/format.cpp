#include "core/formats/pytorch/format.h"

#include "core/formats/pytorch/containers.h"
#include "core/formats/pytorch/writer.h"

namespace tensorspan {
namespace {

bool detect(std::string_view start, uint64_t) { return pytorch::has_legacy_magic(start); }

Index read(const FilePtr& file) {
  try {
    return file->read(0, 1, "its start") == "P" ? pytorch::read_archive(file) : pytorch::read_legacy(file);
  } catch (const Error& error) {
    if (error.code() == Code::File || std::string_view(error.what()).starts_with("Cannot read ")) throw;
    fail(error.code(), "Cannot read ", file->path(), ": ", error.what());
  }
}

}  // namespace

const Format kPyTorch{"pytorch", ".pt", detect, read, pytorch::create_writer};

}  // namespace tensorspan
