#include "core/checkpoint/convert/optimizer_state.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "core/checkpoint/module_state.h"
#include "core/checkpoint/structure.h"

// No file says which tensors are optimizer state, so this goes by the shape of `Optimizer.state_dict()` and by names.
// To take a weight for state only leaves it in its dtype, while the opposite mistake spoils a run that resumes.
namespace tensorspan {
namespace {

using Kind = Value::Kind;
using Names = std::span<const std::string_view>;

/// What optimizers keep for each parameter. The tensors beside one of these, such as its `step`, are state too.
constexpr std::string_view kMoments[] = {
    "exp_avg",   "exp_avg_sq", "max_exp_avg_sq", "exp_avg_sq_row",  "exp_avg_sq_col", "exp_inf",    "square_avg",
    "acc_delta", "grad_avg",   "mu_product",     "momentum_buffer", "row_var",        "slow_buffer"};

/// Only trainers use these names, at any depth: PyTorch, Optax, DeepSpeed, Megatron and Apex.
constexpr std::string_view kStateNames[] = {"param_groups",
                                            "opt_state",
                                            "fp32_from_fp16",
                                            "fp32_from_fp16_params",
                                            "single_partition_of_fp32_groups",
                                            "fp32_groups",
                                            "fp32_groups_flat",
                                            "fp32_flat_groups",
                                            "fp32_param",
                                            "fp32_params",
                                            "master_param",
                                            "master_params",
                                            "master_weight",
                                            "master_weights",
                                            "main_param",
                                            "main_params",
                                            "loss_scaler",
                                            "grad_scaler",
                                            "lr_scheduler",
                                            "lr_schedulers",
                                            "rng_state",
                                            "rng_states"};

/// Users make keys from these words, such as "optim_g". A model's own submodules may have them too.
constexpr std::string_view kOptimizerWords[] = {"optimizer",  "optimizers", "optimiser",
                                                "optimisers", "optim",      "optims"};
constexpr std::string_view kOtherStateWords[] = {"opt",        "opts",  "adam",   "adamw", "sgd", "scheduler",
                                                 "schedulers", "sched", "scaler", "amp",   "rng"};

constexpr std::string_view kLayerWords[] = {"weight", "bias", "running"};

bool is_listed(Names names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// The words of "optimizer_state" or "optimizerG" are those of the lower-case letters, and what a capital starts.
bool has_word(std::string_view part, Names words) {
  std::string word;
  for (size_t at = 0; at < part.size(); ++at) {
    const char letter = part[at];
    if (is_lower(letter) || is_upper(letter)) word += is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
    const char next = at + 1 < part.size() ? part[at + 1] : ' ';
    if (is_lower(next) || (is_upper(next) && !is_lower(letter))) continue;
    if (is_listed(words, word)) return true;
    word.clear();
  }
  return false;
}

/// What a tensor's path says so far.
struct Signs {
  bool is_state = false;
  /// A key has one of the words. That is enough, unless the tensor is named as a layer's.
  bool has_label = false;
  /// How many parts have followed one that is just "optimizer" or the like, or -1.
  int after_optimizer = -1;
};

/// Adds what the parts of a key say to `signs`, and returns the last part. A state dict's keys have the names of
/// submodules in them, so a word counts only where a trainer would put it: in a key that is one part and leads to a
/// container or is at the top, at the start of a whole name, or before "state".
std::string_view read_key(std::string_view key, bool is_top, bool is_container, Signs& signs) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= key.size(); start += parts.back().size() + 1)
    parts.push_back(key.substr(start, key.find_first_of("./", start) - start));
  const auto is_number = [&](size_t at) { return at < parts.size() && !parts[at].empty() && is_digit(parts[at][0]); };
  const auto is_state = [&](size_t at) { return at < parts.size() && parts[at] == "state"; };
  // This is `Optimizer.state_dict()` by itself, flattened.
  if (is_top && is_state(0) && is_number(1)) signs.has_label = true;
  for (size_t at = 0; at < parts.size(); ++at) {
    if (signs.after_optimizer >= 0) ++signs.after_optimizer;
    signs.is_state |= is_listed(kMoments, parts[at]) || is_listed(kStateNames, parts[at]);
    const bool is_before_state = is_state(at + 1) || (is_number(at + 1) && is_state(at + 2));
    const bool is_own_key = is_container && parts.size() == 1;
    if (!is_before_state && !is_own_key && !(is_top && at == 0)) continue;
    const bool names_optimizer = has_word(parts[at], kOptimizerWords);
    signs.has_label |= names_optimizer || has_word(parts[at], kOtherStateWords);
    const bool is_sure = is_own_key || is_before_state || parts[at].find("state") != key.npos;
    if (names_optimizer && is_sure) signs.is_state = true;
    if (is_listed(kOptimizerWords, parts[at]) && signs.after_optimizer < 0) signs.after_optimizer = 0;
  }
  return parts.back();
}

class StateFinder {
 public:
  explicit StateFinder(size_t count) : count_(count) {}

  std::vector<bool> find(const Value& structure) {
    visit(structure, {}, true);
    std::vector<bool> is_state(count_, true);
    for (const Mention& mention : mentions_) {
      const bool is_beside_moment = mention.may_be_sibling && has_moments_.contains(mention.group);
      if (!mention.is_state && !is_beside_moment) is_state[mention.position] = false;
    }
    return is_state;
  }

 private:
  struct Mention {
    size_t position;
    bool is_state;
    bool may_be_sibling;
    /// The container's number, and what the tensor's key has before its last part.
    std::string group;
  };

  void visit(const Value& container, const Signs& above, bool is_top) {
    if (container.is(Kind::Item))
      return mentions_.push_back({static_cast<size_t>(container.integer), false, false, {}});
    const std::string number = std::to_string(containers_++) + ":";
    const bool is_optimizer = container.find("param_groups") != nullptr;
    const bool is_lightning = container.find("pytorch-lightning_version") != nullptr;
    const size_t step = container.is(Kind::Dict) ? 2 : 1;
    for (size_t at = 0; at < container.children.size(); at += step) {
      const Value& child = container.children[at + step - 1];
      if (child.kind < Kind::List) continue;
      const std::string key = step_to(container, at);
      const bool is_item = child.is(Kind::Item);
      Signs signs = above;
      signs.is_state |= (is_optimizer && key == "state") || (is_lightning && key == "loops");
      signs.has_label |= is_lightning && key == "callbacks";
      const std::string_view last = read_key(key, is_top, !is_item && !is_module(child), signs);
      if (!is_item) {
        visit(child, signs, false);
        continue;
      }
      std::string group = number + key.substr(0, key.size() - last.size());
      const bool is_layer = has_word(last, kLayerWords);
      const bool is_loose = is_top && last.size() == key.size();
      if (is_listed(kMoments, last)) has_moments_.insert(group);
      const bool is_state = signs.is_state || (is_layer ? signs.after_optimizer >= 2 : signs.has_label);
      mentions_.push_back(
          {static_cast<size_t>(child.integer), is_state, is_loose ? last == "step" : !is_layer, std::move(group)});
    }
  }

  size_t count_;
  size_t containers_ = 0;
  std::vector<Mention> mentions_;
  std::unordered_set<std::string> has_moments_;
};

}  // namespace

std::vector<bool> find_optimizer_state(const Value& structure, size_t count) {
  return StateFinder(count).find(structure);
}

}  // namespace tensorspan
