#include "hub/listing.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "hub/text.h"

namespace brasa {
namespace {

// Not the ordered kind, which takes quadratic time on an index of many tensors.
using Document = nlohmann::json;

constexpr int kTreeFormat = 1;

template <class Read>
auto read_document(std::string_view text, std::string_view what, Read read) {
  try {
    return read(Document::parse(text));
  } catch (const Document::exception& error) {
    throw Error("{} is malformed: {}", what, printable(error.what()));
  }
}

// Empty if the member is absent or null.
std::string optional_text(const Document& object, const char* key) {
  const auto member = object.find(key);
  return member == object.end() || member->is_null() ? "" : member->get<std::string>();
}

uint64_t file_size(const Document& entry) {
  constexpr uint64_t kLargestFile = uint64_t{1} << 44;  // keeps sums of sizes from overflowing
  const Document& size = entry.at("size");
  if (!size.is_number_unsigned() || size.get<uint64_t>() > kLargestFile) throw Error("a listed file has no valid size");
  return size.get<uint64_t>();
}

}  // namespace

bool ListedFile::has_checksum() const { return is_hash(checksum(), lfs_sha256.empty() ? kSha1Digits : kSha256Digits); }

Revision parse_revision(std::string_view text) {
  return read_document(text, "the hub's description of the repository", [](const Document& info) {
    Revision revision = {.commit = info.at("sha").get<std::string>(),
                         .gated = info.contains("gated") && info.at("gated").is_string()};  // "auto" or "manual"
    if (!is_hash(revision.commit, kSha1Digits)) throw Error("'{}' is not a commit", printable(revision.commit));
    return revision;
  });
}

Listing parse_tree_page(std::string_view text) {
  return read_document(text, "the hub's list of files", [](const Document& page) {
    Listing listing;
    for (const Document& entry : page.get_ref<const Document::array_t&>()) {
      const auto path = entry.at("path").get<std::string>();
      if (optional_text(entry, "type") != "file" || !is_inner_path(path)) continue;
      listing[path] = {.size = file_size(entry),
                       .git_sha1 = optional_text(entry, "oid"),
                       .lfs_sha256 = entry.contains("lfs") ? optional_text(entry.at("lfs"), "oid") : "",
                       .xet_hash = optional_text(entry, "xetHash")};
    }
    return listing;
  });
}

Listing parse_cached_tree(std::string_view text) {
  return read_document(text, "the cached list of files", [](const Document& tree) {
    if (tree.at("format_version").get<int>() != kTreeFormat) throw Error("the cached list of files has a new format");
    Listing listing;
    for (const auto& [path, entry] : tree.at("files").get_ref<const Document::object_t&>()) {
      if (!is_inner_path(path)) continue;
      listing[path] = {.size = file_size(entry),
                       .git_sha1 = optional_text(entry, "blob_id"),
                       .lfs_sha256 = optional_text(entry, "lfs_sha256"),
                       .xet_hash = optional_text(entry, "xet_hash")};
    }
    return listing;
  });
}

std::string format_cached_tree(const Listing& listing) {
  Document tree = {{"format_version", kTreeFormat}, {"files", Document::object()}};
  for (const auto& [path, file] : listing) {
    Document& entry = tree["files"][path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_sha1;
    if (!file.lfs_sha256.empty()) {
      entry["lfs_sha256"] = file.lfs_sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return tree.dump(1);
}

std::vector<std::string> parse_shard_names(std::string_view text) {
  return read_document(text, "the index of safetensors files", [](const Document& index) {
    std::set<std::string> names;
    for (const auto& [tensor, shard] : index.at("weight_map").get_ref<const Document::object_t&>()) {
      const auto name = shard.get<std::string>();
      if (!is_inner_path(name)) throw Error("the index of safetensors files names '{}'", printable(name));
      names.insert(name);
    }
    return std::vector(names.begin(), names.end());
  });
}

}  // namespace brasa
