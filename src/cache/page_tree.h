#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "cache/token_path.h"

namespace brasa {

// Which tokens each page of the device's pool holds, and who uses it. It moves no bytes.
//
// A page is a node of the prefix tree. Full pages are shared; a page that is being filled has one user, and others may
// copy it. A page without users stays until its space is needed. Leaves go first, and of those the one whose lifetime
// ends first. Time is counted in pools of new pages.
class PageTree {
 public:
  static constexpr PageId kNoPage = -1;

  struct Node {
    Place place;
    PageId parent = kNoPage;
    int users = 0;
    int children = 0;
    double worth = 0;  // once it is displaced
    double expiry = 0;
    bool unsaved = false;  // belongs on disk and is not there yet
  };

  struct Match {
    PageId page = kNoPage;
    int tokens = 0;
  };

  explicit PageTree(int capacity);

  const Node& operator[](PageId page) const { return nodes_[page]; }
  int capacity() const { return static_cast<int>(nodes_.size()); }
  int used() const { return used_; }
  int idle() const { return capacity() - used_ - static_cast<int>(free_.size()); }

  // The page after `before` that shares the most leading tokens with `tokens`.
  Match best_match(const PrefixKey& before, std::span<const Token> tokens) const;

  // The page whose contents the next open() will give up, if any.
  std::optional<PageId> victim() const;
  // An empty page with one user. Needs used() < capacity().
  PageId open(PageId parent, const PrefixKey& before);
  // Records that an open page now holds `tokens`. Returns the page to use from now on, which is another if this one
  // became full and has a twin. `child` is the page that its user has opened after it, or kNoPage.
  PageId fill(PageId page, std::span<const Token> tokens, PageId child);
  void share(PageId page);
  // A sequence releases its pages last to first.
  void release(PageId page, double lifetime, double worth);

  bool has_pages_after(const PrefixKey& before) const { return !siblings(before).empty(); }
  // Frees the idle leaves that hold the place's tokens, or only a start of them.
  void erase(const Place& place);

  void set_unsaved(PageId page, bool unsaved) { nodes_[page].unsaved = unsaved; }

  // Throws an Error if the bookkeeping contradicts itself.
  void check() const;

 private:
  std::span<const PageId> siblings(const PrefixKey& before) const;
  bool covers(PageId page, PageId other) const;
  void drop_covered(PageId page);
  void merge(PageId page, PageId into);
  void remove(PageId page);

  std::vector<Node> nodes_;  // by page
  std::unordered_map<PrefixKey, std::vector<PageId>, PrefixKey::Hash> by_key_;
  std::vector<PageId> free_;                         // the most recently freed last: its memory is already resident
  std::set<std::pair<double, PageId>> idle_leaves_;  // by expiry
  double clock_ = 0;
  int used_ = 0;
};

}  // namespace brasa
