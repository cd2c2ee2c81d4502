#include "python/fast_path/callbacks.h"

#include "core/base/protocol.h"

namespace tensorspan::python {

using protocol::MessageField;
using protocol::ResultField;

bool PlainCallbacks::send(int64_t callback, PyObject* reference, PyObject* args) {
  const std::optional<int64_t> function = small_integer(reference);
  const Py_ssize_t count = PyTuple_Size(args);
  if (count < 0) throw Raised{};
  if (!function) return false;
  Packer body;
  Messages::start(body, protocol::Kind::kCallback, callback, protocol::CallbackField::kArgs + 1);
  body.integer(*function);
  body.array(static_cast<size_t>(count));
  PlainEncoder encoder(messages_.rules(), body);
  for (Py_ssize_t index = 0; index < count; ++index) {
    if (!encoder.encode(PyTuple_GetItem(args, index))) return false;
  }
  if (body.bytes().size() > protocol::kMaxFrameBytes / 2 || !messages_.may_send()) return false;
  messages_.send(body, encoder.tensors);
  return true;
}

void PlainCallbacks::read(int64_t callback, PyObject* hint, PyObject* queue, double seconds) {
  static PyObject* const append = intern("append");
  // No reference is owned during the wait, since a daemon thread may be unwound from there without the GIL.
  const auto frame = messages_.channel().receive(seconds);
  if (!frame) return;
  Link::Received received = messages_.channel().get().link().unpack(*frame);
  const Message message = messages_.unpack(received);
  const bool is_answer = message.has(ResultField::kValue) && message[MessageField::kReferences] == Py_None &&
                         message.integer(MessageField::kKind) == protocol::Kind::kResult &&
                         message.integer(MessageField::kId) == callback;
  const std::optional<Ref> value =
      is_answer ? PlainDecoder(messages_.rules(), std::nullopt).decode(message[ResultField::kValue], hint)
                : std::nullopt;
  if (!value) return messages_.route(std::move(received));
  const Ref appended(PyObject_CallMethodObjArgs(queue, append, Ref(PyTuple_Pack(1, value->get())).get(), nullptr));
}

}  // namespace tensorspan::python
