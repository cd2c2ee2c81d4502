// All that the fast path knows of values. Whatever these functions decline, _values/ decodes or encodes instead.

#pragma once

#include <optional>

#include "python/binding.h"
#include "python/values/packer.h"

namespace tensorspan::python {

/// Gives what `MessageDecoder.decode` would for `wire`, a value as msgspec unpacked it, or nothing to decline. `hint`
/// is a `Hint`. It leaves `wire` as it was.
std::optional<Ref> decode_plain(PyObject* wire, PyObject* hint);

/// Writes a whole value, which is a result or one argument of a callback. Returns false to decline, and `out` must then
/// be discarded.
bool encode_plain(PyObject* value, Packer& out);

}  // namespace tensorspan::python
