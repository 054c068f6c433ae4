#pragma once

#include <span>
#include <string>
#include <string_view>

namespace brasa {

// Whether a request's Origin header, if it has one, names the site in its Host header. Browsers add Origin to what a
// page sends to another site; other clients leave it out.
bool is_same_origin(std::string_view origin, std::string_view host);

// Whether either header holds one of the keys. The time taken says nothing about what a key holds.
bool holds_key(std::span<const std::string> keys, std::string_view authorization, std::string_view x_api_key);

}  // namespace brasa
