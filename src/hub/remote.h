#pragma once

#include <cstdint>
#include <string>

#include "hub/http_client.h"
#include "hub/listing.h"
#include "hub/settings.h"

namespace brasa {

// A repository on the hub, at the commit that its main branch had when this was made. Errors say what to do.
class RemoteRepository {
 public:
  RemoteRepository(std::string repository, const HubSettings& settings);

  const std::string& commit() const { return commit_; }
  // Every file in it has a checksum.
  const Listing& listing() const { return listing_; }

  // Gives `sink` the bytes of a listed file from `offset` on.
  void download(const std::string& path, uint64_t offset, const HttpClient::Sink& sink);

 private:
  void list();
  [[noreturn]] void throw_gated() const;
  // Runs `action`, and rewords its failure as one to get `subject`.
  void explain(const std::string& subject, const std::function<void()>& action) const;

  std::string repository_;
  std::string endpoint_;
  bool has_token_;
  HttpClient client_;
  std::string commit_;
  Listing listing_;
};

}  // namespace brasa
