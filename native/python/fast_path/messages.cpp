#include "python/fast_path/messages.h"

#include "python/frames.h"

namespace tensorspan::python {

Messages::Messages(PyObject* parts)
    : connection_(attribute(parts, "connection")),
      channel_(ConnectionBox::of(connection_.get())),
      rules_(attribute(parts, "plain_rules").get()),
      unpack_(attribute(parts, "unpack")),
      route_(attribute(attribute(parts, "router").get(), "route")),
      dropped_(attribute(parts, "dropped")) {}

Message Messages::unpack(const Link::Received& received) const {
  if (received.refusal) return Message(none());
  const PausedCollection paused;
  PyObject* const fields = PyObject_CallFunctionObjArgs(unpack_.get(), from_bytes(received.body).get(), nullptr);
  if (fields != nullptr || !PyErr_ExceptionMatches(PyExc_Exception)) return Message(Ref(fields));
  PyErr_Clear();
  return Message(none());
}

void Messages::route(Link::Received received) const { call_python(route_.get(), to_frame(std::move(received)).get()); }

bool Messages::may_send() const { return !fork_detector_.inherited() && !may_have_queued_work() && !owes_releases(); }

void Messages::start(Packer& out, uint8_t kind, int64_t id, size_t count) {
  out.array(count);
  out.integer(kind);
  out.integer(id);
  out.nil();
}

void Messages::send(const Packer& body, const std::optional<Ref>& tensors) {
  if (tensors) {
    // This may let another thread run, and send, so the head is its own.
    std::vector<std::byte> head;
    pack_head(channel_.get().link(), tensors->get(), body.bytes(), head);
    return channel_.send(head, body.bytes());
  }
  channel_.get().link().pack({}, body.bytes().size(), head_);
  channel_.send(head_, body.bytes());
}

}  // namespace tensorspan::python
