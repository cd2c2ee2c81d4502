#include "node/bridge.h"

void tensorspan::register_bridge(Napi::Env, Napi::Object exports) {
  register_connection(exports);
  register_frames(exports);
  register_supervision(exports);
  register_pipes(exports);
  register_copied_tensors(exports);
}
