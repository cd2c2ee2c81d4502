#include "python/values/encoder.h"

#include <cmath>
#include <optional>

namespace tensorspan::python {
namespace {

using Outcome = ValueEncoder::Outcome;
using protocol::Tag;

constexpr int kDepthLimit = protocol::kMaxDepth;
constexpr int64_t kContainerValues = protocol::kContainerValues;
constexpr int64_t kSmallPart = protocol::kSmallPartValues;
constexpr Py_ssize_t kLargeBinary = protocol::kLargeBinaryBytes;
constexpr Py_ssize_t kLongList = protocol::kLongListItems;
/// A piece of joined texts ends after this many bytes. V8 keeps a whole piece alive for any text that was cut from it.
constexpr size_t kPieceBytes = 4096;
/// A text of more bytes than this may be more than V8 can decode, which Python checks.
constexpr Py_ssize_t kLongText = Py_ssize_t{1} << 27;

/// Gives nothing for a text that UTF-8 cannot carry to JavaScript: one with a lone surrogate or a leading U+FEFF.
std::optional<std::string_view> utf8_of(PyObject* text) {
  Py_ssize_t size = 0;
  const char* const bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::string_view utf8(bytes, static_cast<size_t>(size));
  return size > kLongText || utf8.starts_with("\xef\xbb\xbf") ? std::nullopt : std::optional(utf8);
}

bool is_same_text(PyObject* known, PyObject* other) {
  return known == other || (PyUnicode_CheckExact(other) && PyUnicode_Compare(known, other) == 0);
}

/// Whether `dict` has just the keys that `key_at` gives, in that order. `take` sees each value until one key differs.
template <typename KeyAt, typename Take>
bool has_keys(PyObject* dict, size_t count, KeyAt key_at, Take take) {
  if (dict == nullptr || !PyDict_CheckExact(dict) || static_cast<size_t>(PyDict_Size(dict)) != count) return false;
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (size_t at = 0; at < count; ++at) {
    if (PyDict_Next(dict, &position, &key, &value) == 0 || !is_same_text(key_at(at), key) || !take(value)) return false;
  }
  return true;
}

/// Gives the keys that all the items of `list` have, or none unless they are dicts with the same texts as keys.
std::vector<Ref> keys_of_rows(PyObject* list, Py_ssize_t count) {
  std::vector<Ref> keys;
  Py_ssize_t position = 0;
  for (PyObject* key = nullptr; PyDict_Next(PyList_GetItem(list, 0), &position, &key, nullptr) != 0;) {
    if (!PyUnicode_CheckExact(key) || !utf8_of(key)) return {};
    keys.emplace_back(Py_NewRef(key));
  }
  const auto key_at = [&](size_t at) { return keys[at].get(); };
  for (Py_ssize_t row = 1; row < count; ++row) {
    if (!has_keys(PyList_GetItem(list, row), keys.size(), key_at, [](PyObject*) { return true; })) return {};
  }
  return keys;
}

}  // namespace

bool ValueEncoder::write(PyObject* value, int depth) {
  // A subclass runs Python code, which could change the value's container.
  const Ref held = share(value);
  const Outcome outcome = write_plain(value, depth);
  return outcome == Outcome::NotPlain ? write_other(value, depth) : outcome == Outcome::Written;
}

Outcome ValueEncoder::write_plain(PyObject* value, int depth) {
  if (PyUnicode_CheckExact(value)) {
    const std::optional<std::string_view> utf8 = utf8_of(value);
    if (!utf8) return Outcome::NotPlain;
    if ((bytes_left -= std::ssize(*utf8)) < 0) return Outcome::GaveUp;
    out_.text(*utf8);
  } else if (PyFloat_CheckExact(value)) {
    const double number = PyFloat_AsDouble(value);
    // JavaScript's reader of MessagePack could not tell a whole float from an integer.
    if (std::isfinite(number) && number == std::trunc(number)) out_.tagged(Tag::kFloat, 1);
    out_.real(number);
  } else if (PyLong_CheckExact(value)) {
    const std::optional<int64_t> number = small_integer(value);
    if (!number) return Outcome::NotPlain;
    out_.integer(*number);
  } else if (value == Py_None) {
    out_.nil();
  } else if (PyBool_Check(value)) {
    out_.boolean(value == Py_True);
  } else if (PyList_CheckExact(value)) {
    return write_list(value, depth);
  } else if (PyDict_CheckExact(value)) {
    return write_dict(value, depth);
  } else if (PyTuple_CheckExact(value)) {
    return write_tuple(value, depth);
  } else if (PyBytes_CheckExact(value)) {
    const Py_ssize_t size = PyBytes_Size(value);
    if (size >= kLargeBinary) return Outcome::NotPlain;
    if ((bytes_left -= size) < 0) return Outcome::GaveUp;
    out_.binary({PyBytes_AsString(value), static_cast<size_t>(size)});
  } else {
    const RecordLayout* const layout = layout_of(Py_TYPE(value));
    return layout != nullptr ? write_record(value, *layout, depth) : Outcome::NotPlain;
  }
  return Outcome::Written;
}

/// Runs `contents` inside a container of `items` values, unless one of the rules in walk.py might keep it in Python.
template <typename Contents>
Outcome ValueEncoder::enter(PyObject* container, int depth, int64_t items, Contents contents) {
  const int64_t room = items_left;
  items_left -= kContainerValues + items;
  const bool is_open = std::find(open_, open_ + open_count_, container) != open_ + open_count_;
  if (is_open || items_left < 0 || depth + 2 > kDepthLimit) return Outcome::GaveUp;
  open_[open_count_++] = container;
  const bool is_written = contents();
  --open_count_;
  const int64_t size = room - items_left;
  return is_written && (size <= kSmallPart || note_large_part(container, size)) ? Outcome::Written : Outcome::GaveUp;
}

Outcome ValueEncoder::write_list(PyObject* list, int depth) {
  const Py_ssize_t count = Py_SIZE(list);
  return enter(list, depth, count, [&] {
    PyObject* const first = count > 0 ? PyList_GetItem(list, 0) : Py_None;
    if (PyFloat_CheckExact(first)) {
      if (write_floats(list, count)) return true;
    } else if (count >= kLongList && PyUnicode_CheckExact(first)) {
      if (write_texts(list, count)) return true;
    } else if (count >= kLongList && PyDict_CheckExact(first)) {
      const std::vector<Ref> keys = keys_of_rows(list, count);
      if (!keys.empty()) return write_rows(list, count, keys, depth + 1);
    }
    out_.tagged(Tag::kList, static_cast<size_t>(count));
    for (Py_ssize_t at = 0; at < count; ++at) {
      if (Py_SIZE(list) != count || !write(PyList_GetItem(list, at), depth + 1)) return false;
    }
    return true;
  });
}

/// Returns false, having written nothing, unless all the items are floats.
bool ValueEncoder::write_floats(PyObject* list, Py_ssize_t count) {
  const size_t start = out_.size();
  out_.tagged(Tag::kFloats, static_cast<size_t>(count));
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyObject* const item = PyList_GetItem(list, at);
    if (!PyFloat_CheckExact(item)) {
      out_.truncate(start);
      return false;
    }
    out_.real(PyFloat_AsDouble(item));
  }
  return true;
}

/// Returns false, having written nothing, unless all the items are texts that can be joined.
bool ValueEncoder::write_texts(PyObject* list, Py_ssize_t count) {
  std::vector<std::string_view> texts;
  texts.reserve(static_cast<size_t>(count));
  // Each piece has the position after its last text, and its size.
  std::vector<std::pair<size_t, size_t>> pieces;
  int64_t room = bytes_left;
  bool is_ascii = true;
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyObject* const item = PyList_GetItem(list, at);
    const std::optional<std::string_view> utf8 = PyUnicode_CheckExact(item) ? utf8_of(item) : std::nullopt;
    if (!utf8 || (room -= std::ssize(*utf8)) < 0 || utf8->find('\0') != std::string_view::npos) return false;
    texts.push_back(*utf8);
    // One wide character would make V8 decode a whole piece slowly, and store its other texts at twice the size.
    const bool was_ascii = std::exchange(is_ascii, PyUnicode_GetLength(item) == std::ssize(*utf8));
    if (pieces.empty() || is_ascii != was_ascii || pieces.back().second + utf8->size() >= kPieceBytes) {
      pieces.emplace_back(texts.size(), utf8->size());
    } else {
      pieces.back() = {texts.size(), pieces.back().second + 1 + utf8->size()};
    }
  }
  bytes_left = room;
  out_.tagged(Tag::kTexts, pieces.size());
  size_t at = 0;
  for (const auto& [end, size] : pieces) {
    out_.text_head(size);
    for (out_.raw(texts[at++]); at < end; ++at) {
      out_.raw('\0');
      out_.raw(texts[at]);
    }
  }
  return true;
}

bool ValueEncoder::write_rows(PyObject* list, Py_ssize_t count, std::span<const Ref> keys, int depth) {
  // The limit on values also keeps this product within an array's header.
  if (count * std::ssize(keys) > items_left) return false;
  out_.tagged(Tag::kRows, 1 + static_cast<size_t>(count) * keys.size());
  out_.array(keys.size());
  for (const Ref& key : keys) {
    if (!write(key.get(), depth)) return false;
  }
  const auto key_at = [&](size_t at) { return keys[at].get(); };
  const auto write_value = [&](PyObject* value) { return write(value, depth + 1); };
  for (Py_ssize_t at = 0; at < count; ++at) {
    if (Py_SIZE(list) != count) return false;
    const Ref row = share(PyList_GetItem(list, at));
    const auto write_values = [&] { return has_keys(row.get(), keys.size(), key_at, write_value); };
    if (enter(row.get(), depth, 2 * std::ssize(keys), write_values) != Outcome::Written) return false;
  }
  return true;
}

Outcome ValueEncoder::write_tuple(PyObject* tuple, int depth) {
  const Py_ssize_t count = Py_SIZE(tuple);
  return enter(tuple, depth, count, [&] {
    out_.tagged(Tag::kTuple, static_cast<size_t>(count));
    for (Py_ssize_t at = 0; at < count; ++at) {
      if (!write(PyTuple_GetItem(tuple, at), depth + 1)) return false;
    }
    return true;
  });
}

Outcome ValueEncoder::write_dict(PyObject* dict, int depth) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  // Keys of other classes may be equal in JavaScript.
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, nullptr) != 0;) {
    if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) return Outcome::NotPlain;
  }
  const Py_ssize_t count = PyDict_Size(dict);
  return enter(dict, depth, 2 * count, [&] {
    out_.tagged(Tag::kDict, 2 * static_cast<size_t>(count));
    Py_ssize_t position = 0;
    for (Py_ssize_t at = 0; at < count; ++at) {
      if (PyDict_Next(dict, &position, &key, &value) == 0) return false;
      const Ref held = share(value);
      if (!write(key, depth + 1) || !write(value, depth + 1)) return false;
    }
    return PyDict_Size(dict) == count;
  });
}

Outcome ValueEncoder::write_record(PyObject* record, const RecordLayout& layout, int depth) {
  const auto count = static_cast<size_t>(Py_SIZE(layout.names));
  const auto name_at = [&](size_t at) { return PyTuple_GetItem(layout.names, static_cast<Py_ssize_t>(at)); };
  // The fields are all read before one is written, since the record may lack one or have other attributes.
  std::vector<Ref> fields;
  fields.reserve(count);
  if (layout.has_slots) {
    for (size_t at = 0; at < count; ++at) {
      PyObject* const field = PyObject_GenericGetAttr(record, name_at(at));
      if (field == nullptr) {
        PyErr_Clear();
        return Outcome::NotPlain;
      }
      fields.emplace_back(field);
    }
  } else {
    const auto take = [&](PyObject* field) { return fields.emplace_back(Py_NewRef(field)).get() != nullptr; };
    if (!has_keys(Ref(PyObject_GenericGetDict(record, nullptr)).get(), count, name_at, take)) return Outcome::NotPlain;
  }
  const bool has_state = layout.pack_state != Py_None;
  const Ref state = has_state ? call_python(layout.pack_state, record, Ref(PyLong_FromLong(depth)).get()) : none();
  if (has_state && state.get() == Py_None) return Outcome::NotPlain;
  ++open_records_;
  const Outcome outcome = enter(record, depth, 2 * std::ssize(fields), [&] {
    out_.tagged(Tag::kRecord, 2 + count);
    out_.integer(layout.class_index);
    if (has_state) {
      out_.packed(Bytes(state.get()).span());
    } else {
      out_.nil();
    }
    // A record that Node changes comes back one level deeper.
    return std::ranges::all_of(fields, [&](const Ref& field) { return write(field.get(), depth + 2); });
  });
  --open_records_;
  return outcome;
}

}  // namespace tensorspan::python
