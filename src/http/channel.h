#pragma once

#include <openssl/types.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace brasa {

// A server's certificate chain and key.
class TlsContext {
 public:
  // Both files are PEM. Throws an Error that names the one at fault.
  TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key);

  SSL_CTX* get() const { return context_.get(); }

 private:
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

// The bytes of one connection, plain or through TLS, over a socket that never blocks and that the caller owns. Writing
// to one that has closed raises SIGPIPE.
class Channel {
 public:
  enum class Status { kDone, kNeedsInput, kNeedsRoom, kClosed };

  struct Result {
    Status status;
    size_t bytes = 0;
  };

  // A read takes a whole TLS record, so that nothing is left waiting where the socket cannot tell of it.
  static constexpr size_t kReadBytes = size_t{64} << 10;

  // Without `tls` the bytes are plain.
  Channel(int descriptor, const TlsContext* tls);

  Result read(std::span<char, kReadBytes> buffer);
  // After kNeedsRoom, the next call must offer the same bytes.
  Result write(std::string_view bytes);
  // Tells the client that nothing more will be written.
  void finish();

 private:
  Result tls_result(int code, size_t bytes) const;

  int descriptor_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_;
};

}  // namespace brasa
