#pragma once

#include "core/checkpoint/index.h"
#include "core/formats/ztensor/cbor.h"
#include "core/formats/ztensor/types.h"

/// What the manifests of all versions have in common. Each text is a view of a manifest, or of an item being written.
namespace tensorspan::ztensor {

/// One blob: a "component" before version 2, and a "part" in it.
struct Component {
  std::string_view role;
  StoredType stored;
  std::optional<uint64_t> offset;
  std::optional<uint64_t> length;
  /// The encoding is empty for raw data.
  std::string_view encoding;
  std::optional<uint64_t> decoded_length;
  std::string_view digest;
  /// The file is null when the blob's shard is missing.
  FilePtr file;
};

struct Object {
  std::optional<Dims> shape;
  std::optional<std::string_view> layout;
  Value attributes;
  std::vector<Component> components;
};

/// The most components that an object may have.
inline constexpr size_t kMaxComponents = 256;

// The functions below throw `Code::Format`, with a message fragment.

Dims read_shape(cbor::Reader& reader);

/// Adds a component, whose role must be new.
Component& add_component(Object& object, std::string_view role);

/// Checks that the object is complete and that its sizes fit its layout, though not where its blobs lie. The entry has
/// one part for each component, and no name.
Entry make_entry(Object&& object, Version version);

/// Sets `checksum`, or `unknown_checksum` for an algorithm that the version does not have.
void parse_digest(std::string_view digest, Version version, StoredPart& part);
std::string digest_text(const Checksum& checksum);

/// Version 2's rule for the names of objects, parts and attributes. `what` is a subject.
void check_name(std::string_view name, std::string_view what);

}  // namespace tensorspan::ztensor
