#pragma once

#include "python/connection.h"
#include "python/objects.h"
#include "python/values/plain.h"

namespace tensorspan::python {

/// A message as msgspec unpacked it. Nothing in it has been checked.
class Message {
 public:
  explicit Message(Ref fields) : fields_(std::move(fields)), size_(list_size(fields_.get())) {}

  bool has(Py_ssize_t position) const { return position < size_; }
  bool is_true(Py_ssize_t position) const { return has(position) && (*this)[position] == Py_True; }
  /// The message must have the field.
  PyObject* operator[](Py_ssize_t position) const { return PyList_GetItem(fields_.get(), position); }
  std::optional<int64_t> integer(Py_ssize_t position) const { return small_integer((*this)[position]); }

 private:
  Ref fields_;
  Py_ssize_t size_;
};

/// Reads and sends the messages of the fast path, and hands any other to the session's router.
class Messages {
 public:
  explicit Messages(PyObject* parts);

  const OwnedConnection& channel() const { return channel_; }

  /// Gives a message with no fields for a frame that cannot be read, which the router then refuses.
  Message unpack(const Link::Received& received) const;
  /// Only the thread that is reading the channel may call this.
  void route(Link::Received received) const;

  /// Whether the host has yet to be told of a function that Python has dropped.
  bool owes_releases() const { return PyObject_Size(dropped_.get()) != 0; }
  /// Whether a message takes no more than `send`. Otherwise it is for `MessageSender`.
  bool may_send() const;
  /// Writes the fields that every message starts with, for one with no references and with `count` fields in all.
  static void start(Packer& out, uint8_t kind, int64_t id, size_t count);
  /// `tensors` are those of the `PlainEncoder` that wrote the body.
  void send(const Packer& body, const std::optional<Ref>& tensors);

  const PlainRules& rules() const { return rules_; }

 private:
  Ref connection_;
  const OwnedConnection& channel_;
  PlainRules rules_;
  Ref unpack_;
  Ref route_;
  Ref dropped_;
  std::vector<std::byte> head_;
  ForkDetector fork_detector_;
};

}  // namespace tensorspan::python
