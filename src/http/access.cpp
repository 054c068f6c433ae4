#include "http/access.h"

#include <openssl/crypto.h>

#include <boost/beast/core/string.hpp>

namespace brasa {

using boost::beast::iequals;

bool is_same_origin(std::string_view origin, std::string_view host) {
  if (origin.empty()) return true;
  // Either scheme will do, because a proxy in front may have taken off the TLS.
  const std::string site(host);
  return iequals(origin, "http://" + site) || iequals(origin, "https://" + site);
}

bool holds_key(std::span<const std::string> keys, std::string_view authorization, std::string_view x_api_key) {
  constexpr std::string_view kScheme = "Bearer ";
  const bool is_bearer = iequals(authorization.substr(0, kScheme.size()), kScheme);
  const std::string_view bearer = is_bearer ? authorization.substr(kScheme.size()) : std::string_view();

  bool found = false;
  for (const std::string& key : keys) {
    for (const std::string_view given : {bearer, x_api_key}) {
      found |= !given.empty() && given.size() == key.size() && CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
    }
  }
  return found;
}

}  // namespace brasa
