#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace brasa {

struct HttpSettings {
  std::string host = "127.0.0.1";
  int port = 8080;                    // 0 takes any free one
  std::vector<std::string> api_keys;  // when empty, none is asked for

  // How long a client may take to send a request's headers, or pause while it sends a body or reads a reply.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // The silence after which a stream gets its heartbeat. Zero or less means never.
  std::chrono::milliseconds heartbeat_interval = std::chrono::seconds(10);

  size_t max_header_bytes = size_t{64} << 10;
  size_t max_body_bytes = size_t{64} << 20;
  // A client that falls this far behind its stream is disconnected.
  size_t max_backlog_bytes = size_t{16} << 20;
};

}  // namespace brasa
