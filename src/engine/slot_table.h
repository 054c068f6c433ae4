#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "cache/slot_file.h"
#include "engine/generation.h"

namespace brasa {

// llama-server's slots, as names: each stands for the last conversation that ran under it, so that a client can save
// or erase that. They hold no pages and decide nothing about what runs. Each cache scope has its own.
class SlotTable {
 public:
  explicit SlotTable(int slots) : slots_(slots) {}

  // For a prompt that names none: of the slots that are not `busy`, the one whose conversation it continues, or else
  // the one that was used longest ago.
  int choose(const std::string& scope, std::span<const Token> prompt, std::span<const int> busy);

  const SlotContents& contents(const SlotName& name) { return of(name.scope).at(name.id).contents; }
  // Returns what it held before.
  SlotContents replace(const SlotName& name, SlotContents contents);
  // The most leading tokens that any slot has in common with these.
  int longest_shared(const std::string& scope, std::span<const Token> tokens);

 private:
  struct Slot {
    SlotContents contents;
    uint64_t used = 0;  // when, or 0 if it is empty
  };

  std::vector<Slot>& of(const std::string& scope) { return by_scope_.try_emplace(scope, slots_).first->second; }

  int slots_;
  uint64_t clock_ = 0;
  std::map<std::string, std::vector<Slot>> by_scope_;
};

}  // namespace brasa
