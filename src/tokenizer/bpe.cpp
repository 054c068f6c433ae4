#include "tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace brasa {
namespace {

constexpr size_t kMaxRememberedWords = 1 << 16;
constexpr size_t kMaxWordBytes = 1 << 30;  // symbols have 32-bit indexes

}  // namespace

void WordEncoder::encode(std::string_view word) {
  if (const auto found = seen_.find(word); found != seen_.end()) {
    for (size_t i = found->second.begin; i < found->second.end; ++i) tokens_.push_back(tokens_[i]);
    return;
  }
  const size_t begin = tokens_.size();
  merge(word);
  if (seen_.size() < kMaxRememberedWords) seen_.emplace(word, Range{.begin = begin, .end = tokens_.size()});
}

void WordEncoder::merge(std::string_view word) {
  if (word.size() > kMaxWordBytes) throw Error("the text has a word of more than {} bytes", kMaxWordBytes);
  symbols_.reserve(word.size() + 2);
  symbols_.assign(1, {.next = 1});
  uint32_t end = 1;
  for (const char byte : word) {
    if (const auto token = rules_.byte_tokens[static_cast<uint8_t>(byte)]) {
      symbols_.push_back({.token = *token, .previous = end - 1, .next = end + 1});
      ++end;
    }
  }
  symbols_.emplace_back();
  for (uint32_t i = 1; i < end; ++i) offer_merge(i);

  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const auto rank = static_cast<uint32_t>(queue_.back() >> 32);
    const auto index = static_cast<uint32_t>(queue_.back());
    queue_.pop_back();
    Symbol& left = symbols_[index];
    if (left.merge.rank != rank) continue;  // one of the pair has since joined another
    Symbol& right = symbols_[left.next];
    left.token = left.merge.result;
    left.next = right.next;
    symbols_[right.next].previous = index;
    right.merge = {};
    offer_merge(left.previous);
    offer_merge(index);
  }
  for (uint32_t i = 1; i != end; i = symbols_[i].next) tokens_.push_back(symbols_[i].token);
}

void WordEncoder::offer_merge(uint32_t left) {
  Symbol& symbol = symbols_[left];
  symbol.merge = {};
  if (left == 0 || symbol.next == symbols_.size() - 1) return;
  const auto found = rules_.merges.find(MergeRules::pair(symbol.token, symbols_[symbol.next].token));
  if (found == rules_.merges.end()) return;
  symbol.merge = found->second;
  queue_.push_back(static_cast<uint64_t>(symbol.merge.rank) << 32 | left);
  std::ranges::push_heap(queue_, std::greater());
}

}  // namespace brasa
