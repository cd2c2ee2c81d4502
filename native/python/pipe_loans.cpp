// What _arrays/_torch_sharing.py needs to send a shared block to a process that has no link to this one.

#include "python/pipe_loans.h"

#include "core/memory/pipe_loans.h"

namespace tensorspan::python {
namespace {

size_t to_size(PyObject* object) { return static_cast<size_t>(to_integer(object)); }

BlockPtr block_at(Arguments arguments) {
  return find_shared_block(reinterpret_cast<const std::byte*>(to_size(arguments[0])), to_size(arguments[1]));
}

Ref is_shared_range(PyObject*, Arguments arguments) { return from_bool(block_at(arguments) != nullptr); }

Ref lend_range(PyObject*, Arguments arguments) {
  const BlockPtr block = block_at(arguments);
  if (!block) fail(Code::InvalidArgument, "Expected a range of shared memory.");
  const Segment& segment = *block->segment();
  const Ref place =
      from_dims({static_cast<int64_t>(segment.id()), static_cast<int64_t>(segment.size()),
                 static_cast<int64_t>(block->offset()), static_cast<int64_t>(block->size()),
                 static_cast<int64_t>(to_size(arguments[0]) - block->address()), to_integer(arguments[1])});
  Descriptor write_end = lend_by_pipe(block);
  Descriptor file = open_with_claim(*block);
  Ref loan(Py_BuildValue("iiO", file.get(), write_end.get(), place.get()));
  file.release();
  write_end.release();
  return loan;
}

Ref borrow_range(PyObject*, Arguments arguments) {
  const Descriptor file(static_cast<int>(to_integer(arguments[0])));
  Descriptor write_end(static_cast<int>(to_integer(arguments[1])));
  const auto field = [&](Py_ssize_t index) { return to_size(Ref(PySequence_GetItem(arguments[2], index)).get()); };
  const SegmentPtr segment = Segment::open(file, field(0), field(1));
  return Box<Tensor>::make(borrow_by_pipe(segment, field(2), field(3), std::move(write_end)), DType::UInt8,
                           Dims{static_cast<int64_t>(field(5))}, Dims{1}, static_cast<int64_t>(field(4)));
}

PyMethodDef functions[] = {method<is_shared_range, 2>("is_shared_range"),
                           method<lend_range, 2>("lend_range"),
                           method<borrow_range, 3>("borrow_range"),
                           {}};

}  // namespace

void define_pipe_loans(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
