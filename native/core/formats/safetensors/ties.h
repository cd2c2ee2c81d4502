#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/checkpoint/index.h"

/// The format has no ties, so the reference's `save_model` stores one name and adds `dropped: kept` to the metadata.
/// Nothing marks such a pair, so a reader has to guess. Where the guess would be wrong, or the ties do not come last,
/// we add `kTiesKey`: JSON from each dropped name to its position, or to `[position, kept]` if the metadata has that
/// key for a purpose of its own.
namespace tensorspan::safetensors {

inline constexpr std::string_view kTiesKey = "tensorspan.ties";

struct Tie {
  std::string dropped;
  std::string kept;
  /// The dropped name's position among all the names, tied or not.
  uint64_t position = 0;
};

/// Whether the file has data under a name.
using IsStored = std::function<bool(std::string_view)>;

/// `metadata` is a dict of text. `ties` are in order of position, and there are `stored_count` other names.
void record_ties(Value& metadata, std::span<const Tie> ties, size_t stored_count, const IsStored& is_stored);

/// Undoes `record_ties`. Throws `Code::Format`, with a message fragment.
std::vector<Tie> take_ties(Value& metadata, const IsStored& is_stored);

/// For a set of shards, huggingface_hub puts the same pairs in the metadata of the shard index. This takes them out,
/// and appends an alias to `entries` for each.
void take_index_ties(Value& metadata, std::vector<Entry>& entries);

}  // namespace tensorspan::safetensors
