#include "chat/text_decoder.h"

#include <bit>
#include <utility>

#include "base/json.h"

namespace brasa {
namespace {

// How many of the last bytes begin a character and do not end it. A first byte's leading ones give the length.
size_t unfinished_bytes(std::string_view bytes) {
  for (size_t count = 1; count <= 3 && count <= bytes.size(); ++count) {
    const size_t length = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - count]));
    if (length != 1) return length > count && length <= 4 ? count : 0;
  }
  return 0;
}

}  // namespace

std::string to_valid_utf8(std::string_view bytes) {
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>();
}

std::string TextDecoder::push(std::string_view bytes) {
  held_ += bytes;
  const size_t finished = held_.size() - unfinished_bytes(held_);
  std::string text = to_valid_utf8(std::string_view(held_).substr(0, finished));
  held_.erase(0, finished);
  return text;
}

std::string TextDecoder::finish() { return to_valid_utf8(std::exchange(held_, {})); }

}  // namespace brasa
