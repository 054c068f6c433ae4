#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace brasa {

// What a handler gets of a request.
struct HttpRequest {
  // Empty if it is missing.
  std::string_view query_value(std::string_view name) const {
    const auto found = query.find(name);
    return found != query.end() ? found->second : std::string_view();
  }

  std::string body;
  std::string parameter;  // what stood for the "{name}" that ends the route's path, decoded
  std::map<std::string, std::string, std::less<>> query;  // decoded
  // Who asks: a digest of the API key that was accepted, never the key. Empty if the server asks for none.
  std::string client;
};

}  // namespace brasa
