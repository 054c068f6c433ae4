#pragma once

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <filesystem>
#include <fstream>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "api/json_text.h"
#include "base/json.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// Replies that a test writes down ahead of its requests, each of which takes one.
//
// `folder`/replies has a JSON object a line, and may grow while the server runs. Its `say` is a list of token ids and
// of texts, in which a control token's spelling is that token. Only a prompt that holds its `when` takes it.
// `folder`/prompts gets the text of each prompt that took a reply, as a JSON string a line.
class Playlist {
 public:
  Playlist(Tokenizer tokenizer, Token end, const std::filesystem::path& folder)
      : tokenizer_(std::move(tokenizer)), end_(end), replies_(folder / "replies"), prompts_(folder / "prompts") {}

  // The token that follows the history, if that is a reply under way or a prompt that takes one.
  std::optional<Token> next(std::span<const Token> history) {
    std::optional<Cursor> cursor;
    // A constraint may have replaced the last token, so it is no part of the key.
    const auto known = cursors_.find(hash(history.first(history.size() - 1)));
    if (known != cursors_.end()) {
      cursor = known->second.back();
      known->second.pop_back();
      if (known->second.empty()) cursors_.erase(known);
    } else {
      cursor = begin_reply(history);
    }
    if (!cursor) return std::nullopt;
    cursors_[hash(history)].push_back(cursor->empty() ? *cursor : cursor->subspan(1));
    return cursor->empty() ? end_ : cursor->front();
  }

 private:
  using Cursor = std::span<const Token>;  // what is left to say

  struct Reply {
    std::string when;
    std::vector<Token> tokens;
    bool is_taken = false;
  };

  static size_t hash(std::span<const Token> tokens) { return boost::hash_range(tokens.begin(), tokens.end()); }

  void read_new_replies() {
    replies_.clear();
    for (std::string line; std::getline(replies_, line);) {
      const Json entry = Json::parse(line);
      Reply& reply = known_.emplace_back(Reply{.when = entry.at("when")});
      for (const Json& piece : entry.at("say")) {
        const std::vector<Token> tokens = piece.is_string()
                                              ? tokenizer_.encode(piece.get<std::string>(), /*parse_special=*/true)
                                              : std::vector{piece.get<Token>()};
        reply.tokens.insert(reply.tokens.end(), tokens.begin(), tokens.end());
      }
    }
  }

  std::optional<Cursor> begin_reply(std::span<const Token> prompt) {
    read_new_replies();
    if (std::ranges::all_of(known_, &Reply::is_taken)) return std::nullopt;
    const std::string text = tokenizer_.decode(prompt);
    const auto reply = std::ranges::find_if(
        known_, [&](const Reply& each) { return !each.is_taken && text.find(each.when) != std::string::npos; });
    if (reply == known_.end()) return std::nullopt;
    reply->is_taken = true;
    prompts_ << serialize(text) << '\n' << std::flush;
    return reply->tokens;
  }

  Tokenizer tokenizer_;
  Token end_;
  std::ifstream replies_;
  std::ofstream prompts_;
  std::list<Reply> known_;
  // By the hash of the history that was last answered. The newest comes last: older ones may have been cut off.
  std::unordered_map<size_t, std::vector<Cursor>> cursors_;
};

}  // namespace brasa
