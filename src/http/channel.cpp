#include "http/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <new>

#include "base/error.h"

namespace brasa {
namespace {

// The first error in OpenSSL's queue is the root cause.
[[noreturn]] void refuse(std::string_view role, const std::filesystem::path& file, std::string_view expected) {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  const char* reason = ERR_reason_error_string(code);
  const std::string cause =
      ERR_SYSTEM_ERROR(code) ? std::generic_category().message(ERR_GET_REASON(code))
                             : std::format("it must be {} ({})", expected, reason != nullptr ? reason : "unreadable");
  throw Error("cannot use the TLS {} {}: {}", role, file.string(), cause);
}

Channel::Result plain_result(ssize_t bytes, Channel::Status blocked) {
  if (bytes > 0) return {.status = Channel::Status::kDone, .bytes = static_cast<size_t>(bytes)};
  return {.status = bytes < 0 && (errno == EAGAIN || errno == EINTR) ? blocked : Channel::Status::kClosed};
}

}  // namespace

TlsContext::TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key)
    : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  if (!context_) throw std::bad_alloc();
  if (certificate.empty() || key.empty()) throw Error("TLS needs both --ssl-cert-file and --ssl-key-file");
  SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  SSL_CTX_set_options(get(), SSL_OP_NO_RENEGOTIATION);  // so that a write never has to read
  SSL_CTX_set_mode(get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  // OpenSSL would ask the terminal for a passphrase, and a service has none.
  SSL_CTX_set_default_passwd_cb(get(), [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(get(), certificate.c_str()) != 1) {
    refuse("certificate", certificate, "a certificate chain in PEM form");
  }
  if (SSL_CTX_use_PrivateKey_file(get(), key.c_str(), SSL_FILETYPE_PEM) != 1 || SSL_CTX_check_private_key(get()) != 1) {
    refuse("key", key, "the certificate's own key, in PEM form and without a passphrase");
  }
}

Channel::Channel(int descriptor, const TlsContext* tls)
    : descriptor_(descriptor), session_(tls != nullptr ? SSL_new(tls->get()) : nullptr, SSL_free) {
  if (tls == nullptr) return;
  if (!session_ || SSL_set_fd(session_.get(), descriptor) != 1) throw std::bad_alloc();
  SSL_set_accept_state(session_.get());  // the first reads shake hands
}

Channel::Result Channel::read(std::span<char, kReadBytes> buffer) {
  if (!session_) return plain_result(recv(descriptor_, buffer.data(), buffer.size(), 0), Status::kNeedsInput);
  size_t bytes = 0;
  const int code = SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &bytes);
  return tls_result(code, bytes);
}

Channel::Result Channel::write(std::string_view bytes) {
  if (!session_) return plain_result(send(descriptor_, bytes.data(), bytes.size(), 0), Status::kNeedsRoom);
  size_t written = 0;
  const int code = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &written);
  return tls_result(code, written);
}

void Channel::finish() {
  if (session_) SSL_shutdown(session_.get());
  ERR_clear_error();
  shutdown(descriptor_, SHUT_WR);
}

Channel::Result Channel::tls_result(int code, size_t bytes) const {
  const int error = SSL_get_error(session_.get(), code);
  ERR_clear_error();  // the queue is the thread's, and would be taken for the next connection's
  if (error == SSL_ERROR_NONE) return {.status = Status::kDone, .bytes = bytes};
  if (error == SSL_ERROR_WANT_READ) return {.status = Status::kNeedsInput};
  return {.status = error == SSL_ERROR_WANT_WRITE ? Status::kNeedsRoom : Status::kClosed};
}

}  // namespace brasa
