#pragma once

#include "core/base/round.h"
#include "core/checkpoint/format.h"
#include "core/formats/ztensor/object.h"

/// What the writers of all versions have in common.
namespace tensorspan::ztensor {

std::unique_ptr<FormatWriter> create_version1(Output& output, const WriteOptions& options, Version version);
std::unique_ptr<FormatWriter> create_version2(Output& output, const WriteOptions& options);

/// Data is hashed and then written this many bytes at a time, so that the second pass finds it in the cache.
inline constexpr size_t kRun = size_t{256} << 10;

/// One part of an item, as it is to be stored.
struct Outgoing {
  std::string role;
  Tensor tensor;
  std::string dtype;
  std::string type;
};

/// `check_description` and `parts_to_store` throw `Code::Unsupported`, with a message fragment, for what the version
/// cannot store.
void check_description(const Description& item, Version version);
std::vector<Outgoing> parts_to_store(const Item& item, Version version);

std::string_view layout_to_store(const Description& item, Version version);
void write_shape(cbor::Writer& writer, const Dims& shape);

/// Whether the root's attributes can have the value.
bool holds_attribute(const Value& value);
/// Throws `Code::TooLarge` for a manifest that could not be read back.
void check_manifest_size(uint64_t size);

/// `choose_checksum` and `choose_alignment` throw `Code::InvalidArgument`. The version's own algorithm is the default.
Algorithm choose_checksum(const WriteOptions& options, Version version);
uint64_t choose_alignment(const WriteOptions& options, uint64_t least, uint64_t usual);

/// Runs `work`, in which a rule of the reader's that fails becomes a refusal to write.
template <typename Work>
void as_unsupported(Work&& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.code() == Code::Format ? Code::Unsupported : error.code(), error.what());
  }
}

}  // namespace tensorspan::ztensor
