#include "core/checkpoint/convert/model_config.h"
#include "fuzz.h"

namespace tensorspan::fuzz {

void config(std::string_view input) {
  const std::string json(input);
  tied_vocabulary_sizes(json);
  std::string updated;
  try {
    updated = with_config_dtype(json, DType::BFloat16);
  } catch (const Error& error) {
    return check_refusal(error, {Code::Format});
  }
  require(with_config_dtype(updated, DType::BFloat16) == updated, "an updated config is JSON, and has the new dtype");
}

}  // namespace tensorspan::fuzz
