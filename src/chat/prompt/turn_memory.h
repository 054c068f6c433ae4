#pragma once

#include <cstddef>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/token.h"
#include "cache/prefix_key.h"
#include "chat/conversation.h"

namespace brasa {

struct GeneratedTurn {
  PrefixKey context;          // of the tokens before it
  Message message;            // what the client was told
  std::vector<Token> tokens;  // from its header on, without the end token
  bool worth_saving = false;
};

// The turns that were generated lately, by API key and by what came before them. When it is full, the key that holds
// most loses the turn that it used longest ago. Threads may share it.
class TurnMemory {
 public:
  using Turn = std::shared_ptr<const GeneratedTurn>;

  explicit TurnMemory(size_t most_tokens) : most_tokens_(most_tokens) {}

  void remember(const std::string& scope, GeneratedTurn turn);
  // The newest first. They count as just used.
  std::vector<Turn> recall(const std::string& scope, const PrefixKey& context);

  // Only its owner can read the file. Both throw if the disk fails them; load() also if the file is damaged or of
  // another version. No file stands for no turns.
  void save(const std::filesystem::path& path) const;
  void load(const std::filesystem::path& path);

 private:
  struct Shelf {
    std::list<Turn> turns;                                           // the one used longest ago first
    std::multimap<PrefixKey, std::list<Turn>::iterator> by_context;  // within a context, the oldest first
    size_t tokens = 0;
  };

  void forget(Shelf& shelf, std::list<Turn>::iterator turn);

  const size_t most_tokens_;
  mutable std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
  size_t tokens_ = 0;
};

}  // namespace brasa
