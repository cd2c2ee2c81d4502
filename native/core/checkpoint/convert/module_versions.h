#pragma once

#include "core/value/value.h"

/// A state dict's `_metadata` has each module's version under that module's path, where `load_state_dict` looks it up.
/// So those paths must change as the keys do.
namespace tensorspan {

/// The origin for the keys of `dict` under `path`, once they have lost that start. It is null without `_metadata`.
std::shared_ptr<const Value> origin_under(const Value& dict, const std::string& path);

/// Gives the dicts of `renamed` the versions that their tensors' modules have in `before`. Each item has a position of
/// its own, which is the same in both.
void follow_renamed_modules(const Value& before, Value& renamed);

}  // namespace tensorspan
