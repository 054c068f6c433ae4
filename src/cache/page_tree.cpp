#include "cache/page_tree.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace brasa {

PageTree::PageTree(int capacity) : nodes_(capacity), free_(capacity) { std::iota(free_.rbegin(), free_.rend(), 0); }

std::span<const PageId> PageTree::siblings(const PrefixKey& before) const {
  const auto found = by_key_.find(before);
  return found == by_key_.end() ? std::span<const PageId>() : found->second;
}

PageTree::Match PageTree::best_match(const PrefixKey& before, std::span<const Token> tokens) const {
  Match best;
  for (const PageId page : siblings(before)) {
    const int common = common_length(nodes_[page].place.tail, tokens);
    if (common > best.tokens) best = {.page = page, .tokens = common};
  }
  return best;
}

std::optional<PageId> PageTree::victim() const {
  if (!free_.empty() || idle_leaves_.empty()) return std::nullopt;
  return idle_leaves_.begin()->second;
}

PageId PageTree::open(PageId parent, const PrefixKey& before) {
  if (const auto evicted = victim()) remove(*evicted);
  clock_ += 1.0 / capacity();
  if (free_.empty()) throw Error("every page of the cache is in use");
  const PageId page = free_.back();
  free_.pop_back();
  nodes_[page] = {.place = {.before = before}, .parent = parent, .users = 1};
  by_key_[before].push_back(page);
  if (parent != kNoPage) ++nodes_[parent].children;
  ++used_;
  return page;
}

PageId PageTree::fill(PageId page, std::span<const Token> tokens, PageId child) {
  Node& node = nodes_[page];
  const Match twin = tokens.size() == kPageTokens ? best_match(node.place.before, tokens) : Match();
  if (twin.tokens == kPageTokens) {
    share(twin.page);
    if (child != kNoPage) {
      nodes_[child].parent = twin.page;
      ++nodes_[twin.page].children;
    }
    node.users = 0;
    --used_;
    remove(page);
    return twin.page;
  }
  node.place.tail.assign(tokens.begin(), tokens.end());
  if (tokens.size() == kPageTokens) drop_covered(page);
  return page;
}

void PageTree::share(PageId page) {
  if (nodes_[page].users++ > 0) return;
  idle_leaves_.erase({nodes_[page].expiry, page});
  ++used_;
}

void PageTree::release(PageId page, double lifetime, double worth) {
  Node& node = nodes_[page];
  if (--node.users > 0) return;
  --used_;
  node.worth = worth;
  node.expiry = clock_ + lifetime;
  if (node.children == 0) idle_leaves_.emplace(node.expiry, page);
  if (node.place.tail.size() == kPageTokens) return;
  if (node.place.tail.empty()) return remove(page);
  for (const PageId other : siblings(node.place.before)) {
    if (covers(other, page)) return merge(page, other);
  }
  drop_covered(page);
}

void PageTree::erase(const Place& place) {
  const auto all = siblings(place.before);
  for (const PageId page : std::vector(all.begin(), all.end())) {
    const Node& node = nodes_[page];
    if (node.users == 0 && node.children == 0 && starts_with(place.tail, node.place.tail)) remove(page);
  }
}

bool PageTree::covers(PageId page, PageId other) const {
  return page != other && starts_with(nodes_[page].place.tail, nodes_[other].place.tail);
}

// Frees the idle pages whose tokens are only the start of this one's.
void PageTree::drop_covered(PageId page) {
  const auto all = siblings(nodes_[page].place.before);
  for (const PageId other : std::vector(all.begin(), all.end())) {
    if (nodes_[other].users == 0 && covers(page, other)) merge(other, page);
  }
}

void PageTree::merge(PageId page, PageId into) {
  nodes_[into].unsaved = nodes_[into].unsaved || nodes_[page].unsaved;
  nodes_[into].worth = std::max(nodes_[into].worth, nodes_[page].worth);
  remove(page);
}

void PageTree::remove(PageId page) {
  const Node node = std::exchange(nodes_[page], {});
  idle_leaves_.erase({node.expiry, page});
  auto& others = by_key_[node.place.before];
  std::erase(others, page);
  if (others.empty()) by_key_.erase(node.place.before);
  free_.push_back(page);
  if (node.parent == kNoPage) return;
  Node& parent = nodes_[node.parent];
  if (--parent.children == 0 && parent.users == 0) idle_leaves_.emplace(parent.expiry, node.parent);
}

void PageTree::check() const {
  const auto require = [](bool condition, std::string_view rule) {
    if (!condition) throw Error("the page tree breaks a rule: {}", rule);
  };
  std::vector<int> children(capacity());
  int listed = 0;
  int used = 0;
  size_t leaves = 0;
  for (const auto& [before, pages] : by_key_) {
    for (const PageId page : pages) {
      const Node& node = nodes_[page];
      const bool idle_leaf = node.users == 0 && node.children == 0;
      ++listed;
      used += node.users > 0 ? 1 : 0;
      leaves += idle_leaf ? 1 : 0;
      require(node.place.before == before, "a page is listed under its own key");
      require(idle_leaf == idle_leaves_.contains({node.expiry, page}), "idle leaves can be evicted");
      require(node.place.tail.size() == kPageTokens || node.users <= 1, "only full pages are shared");
      if (node.parent == kNoPage) continue;
      const Node& parent = nodes_[node.parent];
      ++children[node.parent];
      require(parent.users >= node.users, "a page's users use its parent");
      require(parent.place.before.extended(parent.place.tail) == before, "a page follows its parent");
    }
  }
  require(listed + std::ssize(free_) == capacity(), "a page is listed or free");
  require(used == used_ && leaves == idle_leaves_.size(), "the counts add up");
  require(std::ranges::equal(children, nodes_, {}, {}, &Node::children), "children are counted");
}

}  // namespace brasa
