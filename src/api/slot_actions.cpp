// POST /slots/{id}?action=save, restore or erase.
#include <algorithm>
#include <charconv>
#include <chrono>

#include "api/json_text.h"
#include "api/routes.h"
#include "base/printable.h"
#include "cache/slot_file.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = 240;  // bytes: a file system's 255, less room for an unfinished file's ending

int read_id(const std::string& text, int slots) {
  int id = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || end != text.data() + text.size() || id < 0 || id >= slots) {
    throw RequestError("id_slot", std::format("Invalid slot ID: it must be from 0 to {}", slots - 1));
  }
  return id;
}

// A name that no system reads as a path, and that cannot be a hidden or unfinished file's.
const std::string& read_file_name(const Field& field) {
  const std::string& name = field.string();
  if (name.empty() || name.size() > kLongestName) field.fail(std::format("must have 1 to {} bytes", kLongestName));
  if (name.find_first_of("/\\:*?\"<>|") != std::string::npos || std::ranges::any_of(name, is_control) ||
      name.starts_with('.') || name.ends_with(".partial")) {
    field.fail(
        "must be a plain file name: without control characters or any of / \\ : * ? \" < > |, and neither "
        "starting with a dot nor ending in .partial");
  }
  return name;
}

// Its name is made from the key's digest, and leads back to neither.
fs::path folder_of(const fs::path& root, const std::string& scope, Audience audience) {
  return audience == Audience::kOne ? root : root / PrefixKey::root("slots " + scope).hex();
}

SlotReport save(Engine& engine, const SlotName& slot, const fs::path& file, const Field& name,
                const Engine::OnSubmit& on_submit) {
  if (!may_save_slot_to(file)) name.fail("names a file that is not a saved slot, which is never replaced");
  if (fs::create_directory(file.parent_path())) fs::permissions(file.parent_path(), fs::perms::owner_all);
  return engine.save_slot(slot, file, on_submit);
}

SlotReport restore(Engine& engine, const SlotName& slot, const fs::path& file, const Field& name,
                   const Engine::OnSubmit& on_submit) {
  if (std::error_code absent; !fs::is_regular_file(file, absent)) name.fail("names no saved slot");
  return name.blame([&] { return engine.restore_slot(slot, file, on_submit); });
}

}  // namespace

Json act_on_slot(const HttpRequest& request, const ServedModel& model, Audience audience, HttpReply& reply) {
  if (model.native.slot_folder.empty()) {
    throw UnsupportedError("This server does not support slots action. Start it with `--slot-save-path`");
  }
  Engine& engine = model.engine;
  const SlotName slot = {.scope = request.client, .id = read_id(request.parameter, engine.statistics().slots)};
  const std::string_view action = request.query_value("action");
  if (action == "erase") return {{"id_slot", slot.id}, {"n_erased", engine.erase_slot(slot)}};
  if (action != "save" && action != "restore") {
    throw RequestError("action", "Invalid action: it must be save, restore or erase");
  }

  const Json body = parse_object(request.body, "the request's body");
  const Field name = Field(body)["filename"];
  const fs::path file = folder_of(model.native.slot_folder, slot.scope, audience) / read_file_name(name);
  const auto cancel_if_abandoned = [&](Ticket ticket) {
    reply.on_abandoned([&engine, ticket] { engine.cancel(ticket); });
  };
  const bool saves = action == "save";
  const auto start = std::chrono::steady_clock::now();
  const SlotReport report = (saves ? save : restore)(engine, slot, file, name, cancel_if_abandoned);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return {{"id_slot", slot.id},
          {"filename", name.json()},
          {saves ? "n_saved" : "n_restored", report.tokens},
          {saves ? "n_written" : "n_read", report.bytes},
          {"timings", {{saves ? "save_ms" : "restore_ms", time.count()}}}};
}

}  // namespace brasa
