#include "chat/prompt/turn_memory.h"

#include <xxhash.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>

#include "base/atomic_file.h"
#include "base/error.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTurnOverhead = 64;  // what a turn's bookkeeping takes, in tokens
constexpr int kMostTurnsAContext = 256;

size_t size_of(const GeneratedTurn& turn) { return turn.tokens.size() + kTurnOverhead; }

// A file is this line, then CBOR.
std::string first_line(std::string_view body) {
  return std::format("brasa turns 1 {:016x}", XXH3_64bits(body.data(), body.size()));
}

Json to_record(const std::string& scope, const GeneratedTurn& turn) {
  Json calls = Json::array();
  for (const ToolCall& call : turn.message.tool_calls)
    calls.push_back(Json::array({call.id, call.name, call.arguments}));
  return {{"scope", scope},
          {"context", turn.context.words},
          {"text", turn.message.content},
          {"reasoning", turn.message.reasoning.value_or("")},
          {"calls", std::move(calls)},
          {"tokens", turn.tokens}};
}

GeneratedTurn from_record(const Json& record) {
  GeneratedTurn turn{.message = {.role = Role::kAssistant}, .worth_saving = true};
  record.at("context").get_to(turn.context.words);
  record.at("text").get_to(turn.message.content);
  record.at("reasoning").get_to(turn.message.reasoning.emplace());
  record.at("tokens").get_to(turn.tokens);
  for (const Json& call : record.at("calls")) {
    turn.message.tool_calls.push_back({.id = call.at(0), .name = call.at(1), .arguments = call.at(2)});
  }
  return turn;
}

}  // namespace

void TurnMemory::remember(const std::string& scope, GeneratedTurn turn) {
  if (size_of(turn) > most_tokens_) return;
  const std::scoped_lock lock(mutex_);
  Shelf& shelf = shelves_[scope];
  const auto [first, last] = shelf.by_context.equal_range(turn.context);
  if (std::distance(first, last) >= kMostTurnsAContext) forget(shelf, first->second);

  const auto added = shelf.turns.insert(shelf.turns.end(), std::make_shared<GeneratedTurn>(std::move(turn)));
  shelf.by_context.emplace((*added)->context, added);
  shelf.tokens += size_of(**added);
  tokens_ += size_of(**added);
  while (tokens_ > most_tokens_) {
    Shelf& fullest = std::ranges::max_element(shelves_, {}, [](const auto& one) { return one.second.tokens; })->second;
    forget(fullest, fullest.turns.begin());
  }
}

std::vector<TurnMemory::Turn> TurnMemory::recall(const std::string& scope, const PrefixKey& context) {
  const std::scoped_lock lock(mutex_);
  const auto found = shelves_.find(scope);
  if (found == shelves_.end()) return {};
  Shelf& shelf = found->second;
  std::vector<Turn> turns;
  for (auto [entry, last] = shelf.by_context.equal_range(context); entry != last; ++entry) {
    shelf.turns.splice(shelf.turns.end(), shelf.turns, entry->second);
    turns.push_back(*entry->second);
  }
  std::ranges::reverse(turns);
  return turns;
}

void TurnMemory::forget(Shelf& shelf, std::list<Turn>::iterator turn) {
  const auto [first, last] = shelf.by_context.equal_range((*turn)->context);
  shelf.by_context.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == turn; }));
  shelf.tokens -= size_of(**turn);
  tokens_ -= size_of(**turn);
  shelf.turns.erase(turn);
}

void TurnMemory::save(const fs::path& path) const {
  Json records = Json::array();
  const std::scoped_lock lock(mutex_);
  for (const auto& [scope, shelf] : shelves_) {
    for (const Turn& turn : shelf.turns) {
      if (turn->worth_saving) records.push_back(to_record(scope, *turn));
    }
  }
  if (records.empty()) return;
  std::string body;
  Json::to_cbor(records, body);
  const std::string text = first_line(body) + '\n' + body;

  if (fs::create_directories(path.parent_path())) fs::permissions(path.parent_path(), fs::perms::owner_all);
  AtomicFile file(path, text.size());
  fs::permissions(path.string() + ".partial", fs::perms::owner_read | fs::perms::owner_write);
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
}

void TurnMemory::load(const fs::path& path) {
  if (!fs::is_regular_file(path)) return;
  std::ifstream file(path, std::ios::binary);
  std::string line;
  std::getline(file, line);
  const std::string body(std::istreambuf_iterator<char>(file), {});
  if (line != first_line(body)) throw Error("{} is unreadable, damaged or of another version", path.string());
  for (const Json& record : Json::from_cbor(body)) remember(record.at("scope"), from_record(record));
}

}  // namespace brasa
