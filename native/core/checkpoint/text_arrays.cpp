#include "core/checkpoint/text_arrays.h"

#include "core/checkpoint/key_path.h"
#include "core/checkpoint/structure.h"
#include "core/item/text_array.h"
#include "core/value/origin.h"
#include "core/value/references.h"

namespace tensorspan {
namespace {

class TextFitter {
 public:
  TextFitter(const Format& format, const std::string& path, std::span<const CompactItem> items)
      : format_(format), holds_text_(format.abilities("").holds_text), path_(path), items_(items) {}

  std::vector<CompactItem> made;

  void fit_root(Value& root, OuterLists outer_lists) {
    const bool as_list = outer_lists == OuterLists::AreLists;
    if (holds_text_) copy_shared_data(root);
    if (root.is(Value::Kind::Dict)) return fit_children(root, as_list);
    fit(root, as_list);
  }

 private:
  void fit(Value& value, bool as_list) {
    try {
      if (value.is(Value::Kind::Item)) return fit_item(value);
      const bool may_be_array = value.is(Value::Kind::List) || format_.is_bare_array();
      if (holds_text_ && may_be_array && make_array(value, as_list)) return;
    } catch (const Error& error) {
      fail(error.code(), "Cannot save ", keys_.text().empty() ? "" : quote(keys_.text()) + " to ", path_, ": ",
           error.what());
    }
    // The rows of a ragged list stay together, where a member for each would make a large archive of a small list.
    const bool is_rows = value.is(Value::Kind::List) && !value.children.empty() && value.children[0].is(value.kind);
    fit_children(value, true, is_rows || value.is(Value::Kind::Record));
  }

  /// With `keeps_lists`, a child that is a list stays one.
  void fit_children(Value& parent, bool as_list, bool keeps_lists = false) {
    const size_t step = parent.is(Value::Kind::Dict) ? 2 : 1;
    for (size_t at = 0; at < parent.children.size(); at += step) {
      Value& child = parent.children[at + step - 1];
      if (child.kind < Value::Kind::List || (child.is(Value::Kind::Item) && !is_text_array(child))) continue;
      keys_.enter(step_to(parent, at), [&] {
        keeps_lists&& child.is(Value::Kind::List) ? fit_children(child, true, true) : fit(child, as_list);
      });
    }
  }

  bool is_text_array(const Value& item) const {
    const auto position = static_cast<size_t>(item.integer);
    return position < items_.size() && items_[position].is_text();
  }

  /// An array that cannot be padded is kept as lists, but for a format that has no place for those.
  bool can_store(const Item& array) const {
    const std::string reason = text_array::why_not_padded(array);
    if (!reason.empty() && format_.is_bare_array()) fail(Code::Unsupported, reason);
    return reason.empty();
  }

  void fit_item(Value& value) {
    if (!is_text_array(value)) return;
    const Item array = items_[static_cast<size_t>(value.integer)].expand();
    text_array::check(array);
    if (!holds_text_ || !can_store(array)) value = text_array::to_lists(array, budget_);
  }

  bool make_array(Value& value, bool as_list) {
    std::optional<Item> array = text_array::from_lists(value);
    if (!array || !origin::is_self_contained(value) || !can_store(*array)) return false;
    if (as_list) {
      array->attributes = Value::of(Value::Kind::Dict);
      array->attributes.append(std::string(text_array::kAsList), Value::from_bool(true));
    }
    value = Value::from_item(items_.size() + made.size());
    made.emplace_back(std::move(*array));
    return true;
  }

  const Format& format_;
  const bool holds_text_;
  const std::string& path_;
  std::span<const CompactItem> items_;
  KeyPath keys_;
  uint64_t budget_ = kTextListBudget;
};

}  // namespace

std::vector<CompactItem> fit_text_to_format(const Format& format, const std::string& path, Value& root,
                                            std::span<const CompactItem> items, OuterLists outer_lists) {
  TextFitter fitter(format, path, items);
  fitter.fit_root(root, outer_lists);
  return std::move(fitter.made);
}

}  // namespace tensorspan
