#include "core/memory/storage.h"

#include "core/base/error.h"

namespace tensorspan {

void fail_on_device(int device) {
  fail(Code::Device, "The tensor is on cuda:", device,
       ", where its elements cannot be read. Move it with toDevice(\"cpu\"), or pass it to Python.");
}

}  // namespace tensorspan
