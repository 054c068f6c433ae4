#include "chat/conversation.h"

#include <format>

namespace brasa {

void Message::add_text(std::string_view text) {
  if (!content.empty()) content += '\n';
  content += text;
}

void Message::add_attachment(std::string_view kind) {
  if (attachment.empty()) attachment = kind;
  add_text(std::format("[{} omitted: this model reads only text]", kind));
}

}  // namespace brasa
