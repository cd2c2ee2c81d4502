#pragma once

#include "core/value/references.h"

/// What `state_dict()` would give for a pickled `torch.nn.Module`, worked out from its record.
namespace tensorspan {

/// Whether `value` is the record of a module, of any class.
bool is_module(const Value& value);

/// A dict from dotted names to the module's parameters and persistent buffers, in PyTorch's order. A shared submodule
/// or tensor appears under each of its names. A value is an item, unless the reader left that tensor a record. Throws
/// `Code::Unsupported`, with a message fragment, where only the module's own code could tell the names. `shared`
/// is of the tree that the module is in.
Value state_dict_of(const Value& module, const SharedValues& shared);

}  // namespace tensorspan
