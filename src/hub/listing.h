#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The JSON documents that list files. Each parser throws an Error on a malformed one, and lets through no name that
// could lead out of a folder.
namespace brasa {

struct ListedFile {
  uint64_t size = 0;
  std::string git_sha1;    // of the file as a git blob; for a large file, that of its pointer
  std::string lfs_sha256;  // empty unless the file is in Git's large file storage
  std::string xet_hash;    // only passed on to huggingface_hub; may be empty

  // The checksum of the contents, which also names them in the cache.
  const std::string& checksum() const { return lfs_sha256.empty() ? git_sha1 : lfs_sha256; }
  bool has_checksum() const;
};

// The files of one commit, by their path in the repository.
using Listing = std::map<std::string, ListedFile>;

struct Revision {
  std::string commit;
  bool gated = false;  // whether users must ask for access
};

// The answers to /api/models/REPOSITORY/revision/main and /api/models/REPOSITORY/tree/COMMIT.
Revision parse_revision(std::string_view text);
Listing parse_tree_page(std::string_view text);

// trees/COMMIT.json in the cache, in huggingface_hub's format.
Listing parse_cached_tree(std::string_view text);
std::string format_cached_tree(const Listing& listing);

// The distinct files that a model.safetensors.index.json names.
std::vector<std::string> parse_shard_names(std::string_view text);

}  // namespace brasa
