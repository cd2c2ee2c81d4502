#include "core/checkpoint/shards/shard_names.h"

#include <charconv>
#include <cstdio>

#include "core/file/path.h"

namespace tensorspan {
namespace {

constexpr std::string_view kTagMarker = "-new";

/// Removes `marker` and the digits after it from the end of `text`, if they are there.
bool strip_number(std::string_view& text, std::string_view marker, size_t fewest_digits) {
  const size_t start = text.find_last_not_of("0123456789") + 1;
  if (text.size() - start < fewest_digits || !text.substr(0, start).ends_with(marker)) return false;
  text = text.substr(0, start - marker.size());
  return true;
}

/// The part of a shard's name between the stem and the extension, such as "-00001-of-00003-new12".
std::string_view numbers_in(std::string_view shard) {
  const std::string whole = whole_name(shard);
  if (whole.empty()) return {};
  return shard.substr(whole.size() - extension_of(whole).size(), shard.size() - whole.size());
}

/// Removes the extension from `name`, and returns it.
std::string take_extension(std::string_view& name) {
  std::string extension = extension_of(name);
  name.remove_suffix(extension.size());
  return extension;
}

}  // namespace

std::vector<std::string> index_names(std::string_view name) {
  std::vector<std::string> names{std::string(name).append(kIndexSuffix)};
  const std::string extension = take_extension(name);
  const size_t dot = name.find('.', 1);
  if (dot == name.npos) return names;
  const std::string plain = std::string(name.substr(0, dot)) + extension;
  const std::string variant(name.substr(dot));
  names.push_back(plain + ".index" + variant + ".json");
  names.push_back(plain + variant + std::string(kIndexSuffix));
  return names;
}

std::string indexed_name(std::string_view index) {
  constexpr std::string_view kMarker = ".index.";
  const size_t mark = index.rfind(kMarker);
  if (mark == index.npos || take_extension(index) != ".json") return {};
  std::string_view name = index.substr(0, mark);
  std::string variant(index.substr(mark + kMarker.size() - 1));
  if (variant.empty()) {
    // The older spelling is known by the two extensions that its tools wrote.
    for (const std::string_view extension : {".safetensors.", ".bin."}) {
      const size_t start = name.find('.');
      if (start == name.npos || !name.substr(start).starts_with(extension)) continue;
      variant = name.substr(start + extension.size() - 1);
      name.remove_suffix(variant.size());
    }
  }
  const std::string extension = take_extension(name);
  return std::string(name) + variant + extension;
}

std::string shard_name(std::string_view name, size_t number, size_t count, std::string_view tag) {
  const std::string extension = extension_of(name);
  char numbers[64];
  std::snprintf(numbers, sizeof numbers, "-%05zu-of-%05zu", number, count);
  std::string shard = std::string(name.substr(0, name.size() - extension.size())) + numbers;
  if (!tag.empty()) shard.append(kTagMarker).append(tag);
  return shard + extension;
}

std::string whole_name(std::string_view shard) {
  const std::string extension = extension_of(shard);
  shard.remove_suffix(extension.size());
  strip_number(shard, kTagMarker, 1);
  return strip_number(shard, "-of-", 5) && strip_number(shard, "-", 5) ? std::string(shard) + extension : "";
}

std::string shard_tag(std::string_view shard) {
  const std::string_view numbers = numbers_in(shard);
  const size_t mark = numbers.find(kTagMarker);
  return mark == numbers.npos ? "" : std::string(numbers.substr(mark + kTagMarker.size()));
}

bool is_first_shard(std::string_view shard) { return numbers_in(shard).starts_with("-00001-of-"); }

std::string set_name(std::string_view shard) {
  const std::string whole = whole_name(shard);
  if (!whole.empty()) return whole;
  const std::string extension = take_extension(shard);
  const std::string variant = whole_name(shard);
  return variant.empty() ? "" : variant + extension;
}

std::optional<ShardNumber> shard_number(std::string_view shard) {
  if (whole_name(shard).empty()) take_extension(shard);
  const std::string_view numbers = numbers_in(shard);
  if (numbers.empty()) return {};
  ShardNumber parsed{};
  const char* const end = numbers.data() + numbers.size();
  const char* const middle = std::from_chars(numbers.data() + 1, end, parsed.number).ptr;
  std::from_chars(middle + std::string_view("-of-").size(), end, parsed.count);
  return parsed;
}

}  // namespace tensorspan
