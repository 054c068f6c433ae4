#include "hub/remote.h"

#include <utility>

#include "base/error.h"
#include "hub/text.h"

namespace brasa {
namespace {

constexpr size_t kLongestAnswer = 64 << 20;  // bytes, of all its pages together

}  // namespace

RemoteRepository::RemoteRepository(std::string repository, const HubSettings& settings)
    : repository_(std::move(repository)),
      endpoint_(settings.endpoint),
      has_token_(!settings.token.empty()),
      client_(settings) {
  bool gated = false;
  explain(repository_, [&] {
    const Revision revision = parse_revision(
        client_.get(std::format("{}/api/models/{}/revision/main", endpoint_, repository_), kLongestAnswer).body);
    commit_ = revision.commit;
    gated = revision.gated;
    list();
  });
  for (const auto& [path, file] : listing_) {
    if (file.has_checksum()) continue;
    // Anyone may list a gated repository, but its checksums may be hidden.
    if (gated) throw_gated();
    throw Error("{} lists no valid checksum for {} of {}", endpoint_, path, repository_);
  }
}

void RemoteRepository::list() {
  constexpr int kMostPages = 200;  // of 1,000 files each
  std::string url =
      std::format("{}/api/models/{}/tree/{}?recursive=true&expand=false", endpoint_, repository_, commit_);
  size_t room = kLongestAnswer;
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMostPages) throw Error("its list of files has more than {} pages", kMostPages);
    const HttpClient::Page page = client_.get(url, room);
    room -= page.body.size();
    listing_.merge(parse_tree_page(page.body));
    url = page.next;
  }
}

void RemoteRepository::download(const std::string& path, uint64_t offset, const HttpClient::Sink& sink) {
  const std::string url = std::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit_, url_encode_path(path));
  explain(std::format("{} of {}", path, repository_),
          [&] { client_.download(url, offset, listing_.at(path).size, sink); });
}

void RemoteRepository::throw_gated() const {
  throw Error("{} is gated: ask for access at {}/{}, and set HF_TOKEN to a token of that account", repository_,
              endpoint_, repository_);
}

void RemoteRepository::explain(const std::string& subject, const std::function<void()>& action) const {
  try {
    action();
  } catch (const HttpError& error) {
    if (error.code == "GatedRepo") throw_gated();
    // The hub does not tell a stranger whether a repository is private or absent.
    if (error.code == "RepoNotFound" || error.status == 404 || (error.status == 401 && !has_token_)) {
      throw Error(
          "{} was not found at {} (HTTP {}): check the name; if it is private, set HF_TOKEN to a token that "
          "can read it",
          subject, endpoint_, error.status);
    }
    if (error.status == 401) throw Error("{} did not accept the Hugging Face token ({})", endpoint_, error.what());
    throw Error("{} refused to send {} ({})", endpoint_, subject, error.what());
  } catch (const Error& error) {
    throw Error("cannot download {} from {}: {}", subject, endpoint_, error.what());
  }
}

}  // namespace brasa
