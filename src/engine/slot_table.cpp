#include "engine/slot_table.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace brasa {
namespace {

// Of a prompt, as in llama-server. Less may be no more than the template's first words.
constexpr double kLeastSharedPart = 0.1;

}  // namespace

int SlotTable::choose(const std::string& scope, std::span<const Token> prompt, std::span<const int> busy) {
  std::vector<std::tuple<bool, int, uint64_t>> demerits;
  for (int id = 0; const Slot& slot : of(scope)) {
    const int shared = common_length(slot.contents.tokens, prompt);
    demerits.emplace_back(std::ranges::count(busy, id++) > 0, shared > kLeastSharedPart * prompt.size() ? -shared : 0,
                          slot.used);
  }
  return static_cast<int>(std::ranges::min_element(demerits) - demerits.begin());
}

SlotContents SlotTable::replace(const SlotName& name, SlotContents contents) {
  Slot& slot = of(name.scope).at(name.id);
  slot.used = contents.tokens.empty() ? 0 : ++clock_;
  return std::exchange(slot.contents, std::move(contents));
}

int SlotTable::longest_shared(const std::string& scope, std::span<const Token> tokens) {
  int longest = 0;
  for (const Slot& slot : of(scope)) longest = std::max(longest, common_length(slot.contents.tokens, tokens));
  return longest;
}

}  // namespace brasa
