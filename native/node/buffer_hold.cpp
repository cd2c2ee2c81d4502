#include "node/buffer_hold.h"

namespace tensorspan {
namespace {

/// V8 moves what has survived this many minor collections to its old generation.
constexpr int64_t kYoungLifetime = 2;

}  // namespace

BufferHold::~BufferHold() {
  ledger_->outliving -= outliving_bytes_;
  if (storage_.use_count() != 1) return;
  const auto size = static_cast<int64_t>(storage_->size());
  storage_.reset();
  ledger_->freed_since_minor += size;
  // A buffer that dies young counts as disposed. If V8 heard of it, the next one would start a full collection.
  const bool died_young =
      outliving_bytes_ != 0 && ledger_->minor_collections - minor_collections_at_disposal_ <= kYoungLifetime;
  if (!died_young) ledger_->freed += size;
}

int64_t BufferHold::outlive_tensor() {
  if (!storage_) return 0;
  outliving_bytes_ = static_cast<int64_t>(storage_->size());
  minor_collections_at_disposal_ = ledger_->minor_collections;
  ledger_->outliving += outliving_bytes_;
  return outliving_bytes_;
}

}  // namespace tensorspan
