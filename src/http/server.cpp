// Everything that needs Asio or Beast's parser is in this one file, because they are slow to compile.
#include "http/server.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <csignal>
#include <optional>
#include <thread>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "http/access.h"
#include "http/reply_queue.h"

namespace brasa {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Parser = http::request_parser<http::string_body>;

constexpr int kHandlerThreads = 4;
constexpr size_t kReadBytes = size_t{64} << 10;
constexpr auto kNever = Clock::time_point::max();
constexpr auto kAcceptRetry = std::chrono::milliseconds(100);
constexpr auto kLinger = std::chrono::seconds(5);

// Makes an operation report its failure in `error` instead of throwing it.
auto into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

class Connection;

// What a server's connections share. Only the I/O thread changes it.
struct Site {
  HttpSettings settings;
  HttpRefusals refusals;
  std::optional<std::vector<HttpRoute>> routes;
  std::unordered_set<Connection*> connections;
  asio::io_context io{1};
  asio::thread_pool handlers{kHandlerThreads};
};

struct Refusal {
  Refusal(int code, std::string cause, std::string lines = {})
      : status(code), message(std::move(cause)), headers(std::move(lines)) {}

  int status;
  std::string message;
  std::string headers;  // each line ends in CRLF
};

// Runs part of a handler. What it throws may quote the request, so the client gets the message and the log does not.
void guard(const Site& site, HttpReply& reply, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    spdlog::error("a request failed with status 500");
    reply.send(500, site.refusals.body(500, error.what(), ""));
  }
}

// One client, on the I/O thread. `converse` answers its requests in turn, and sleeps only in `wait`. Beside it `listen`
// always has a read pending, which is how a closed connection is seen at once.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), socket_(std::move(socket)), alarm_(site.io) {}

  void start() {
    error_code error;
    std::ignore = socket_.set_option(tcp::no_delay(true), error);
    std::ignore = socket_.non_blocking(true, error);
    if (error) return;
    site_.connections.insert(this);
    const auto on_exit = [self = shared_from_this()](const std::exception_ptr& failure) {
      if (failure) spdlog::error("a connection failed and was closed");
      self->close();
    };
    asio::co_spawn(site_.io, listen(), on_exit);
    asio::co_spawn(site_.io, converse(), on_exit);
  }

  void close() {
    site_.connections.erase(this);
    error_code ignored;
    std::ignore = socket_.close(ignored);
    if (reply_) reply_->detach();
    wake();
  }

 private:
  void wake() { alarm_.cancel(); }

  // Sleeps until something happens. Returns false at the deadline, or if the connection has closed.
  awaitable<bool> wait(Clock::time_point deadline) {
    if (!socket_.is_open()) co_return false;
    error_code woken;
    alarm_.expires_at(deadline);
    co_await alarm_.async_wait(into(woken));
    co_return woken.failed() && socket_.is_open();
  }

  Clock::time_point patience() const { return Clock::now() + site_.settings.timeout; }

  awaitable<void> listen() {
    // Input piles up only while an earlier request is being answered, and there is room for one more.
    while (input_.size() <= site_.settings.max_header_bytes + site_.settings.max_body_bytes) {
      error_code error;
      co_await socket_.async_wait(tcp::socket::wait_read, into(error));
      if (error) break;
      input_.commit(socket_.read_some(input_.prepare(kReadBytes), error));
      if (error && error != asio::error::would_block) break;
      wake();
    }
  }

  awaitable<void> converse() {
    while (socket_.is_open() && keeps_alive_) {
      co_await answer_request();
      // Lets other connections in between requests that were sent together.
      co_await asio::post(site_.io, asio::use_awaitable);
    }
    // Closing with input unread resets the connection, and the client would lose the reply that says why.
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    const Clock::time_point deadline = Clock::now() + kLinger;
    while (Clock::now() < deadline && co_await wait(deadline)) input_.clear();
  }

  awaitable<void> answer_request() {
    Parser parser;
    parser.header_limit(site_.settings.max_header_bytes);
    parser.body_limit(site_.settings.max_body_bytes);
    auto& request = parser.get();

    const HttpRoute* route = nullptr;
    std::optional<Refusal> refusal = co_await read(parser, Part::kHeaders);
    if (!refusal) refusal = admit(request, route);
    if (!refusal && !parser.is_done()) {
      if (boost::beast::iequals(request[http::field::expect], "100-continue")) {
        co_await write("HTTP/1.1 100 Continue\r\n\r\n");
      }
      refusal = co_await read(parser, Part::kBody);
    }
    keeps_alive_ = parser.is_done() && parser.keep_alive();
    omits_body_ = request.method() == http::verb::head;

    if (!parser.got_some()) {
      close();
    } else if (refusal) {
      co_await write_whole(refusal->status, ReplyQueue::kJson,
                           site_.refusals.body(refusal->status, refusal->message, ""), refusal->headers);
    } else if (socket_.is_open()) {
      dispatch(*route, std::move(request.body()));
      co_await relay(/*is_chunked=*/request.version() >= 11);
      std::exchange(reply_, nullptr)->detach();
    }
  }

  enum class Part { kHeaders, kBody };

  awaitable<std::optional<Refusal>> read(Parser& parser, Part part) {
    const HttpSettings& limits = site_.settings;
    const Clock::time_point headers_deadline = patience();
    while (!(part == Part::kHeaders ? parser.is_header_done() : parser.is_done())) {
      error_code error = http::error::need_more;
      if (input_.size() > 0) input_.consume(parser.put(input_.data(), error));
      if (!error) continue;
      if (error == http::error::body_limit) {
        co_return Refusal{413, std::format("the request's body is larger than {} bytes", limits.max_body_bytes)};
      }
      if (error == http::error::header_limit) {
        co_return Refusal{431, std::format("the request's headers are larger than {} bytes", limits.max_header_bytes)};
      }
      if (error != http::error::need_more) co_return Refusal{400, "the request is not valid HTTP: " + error.message()};
      if (!co_await wait(part == Part::kHeaders ? headers_deadline : patience())) {
        co_return Refusal{408, "the request did not arrive in time"};
      }
    }
    co_return std::nullopt;
  }

  // Finds the request's route from its headers alone, so that a refused body is never stored.
  std::optional<Refusal> admit(const Parser::value_type& request, const HttpRoute*& route) const {
    if (!is_same_origin(request[http::field::origin], request[http::field::host])) {
      return Refusal{403, "a web page of another origin may not use this server"};
    }
    if (!site_.routes) return Refusal{503, site_.refusals.not_ready, "Retry-After: 1\r\n"};

    const std::string_view target = request.target();
    const std::string_view path = target.substr(0, target.find('?'));
    const auto found = std::ranges::find(*site_.routes, path, &HttpRoute::path);
    if (found == site_.routes->end()) return Refusal{404, std::format("there is no route {}", path)};

    const bool is_get = found->method == HttpRoute::Method::kGet;
    const http::verb verb = request.method() == http::verb::head ? http::verb::get : request.method();
    if (verb != (is_get ? http::verb::get : http::verb::post)) {
      const std::string_view allowed = is_get ? "GET, HEAD" : "POST";
      return Refusal{405, std::format("{} takes only {}", path, allowed), std::format("Allow: {}\r\n", allowed)};
    }
    const std::vector<std::string>& keys = site_.settings.api_keys;
    if (found->needs_key && !keys.empty() &&
        !holds_key(keys, request[http::field::authorization], request["X-Api-Key"])) {
      return Refusal{401, "Invalid API Key", "WWW-Authenticate: Bearer\r\n"};
    }
    route = &*found;
    return std::nullopt;
  }

  // A function that any thread may call to have `action` run on the I/O thread.
  std::function<void()> remotely(void (Connection::*action)()) {
    return [&io = site_.io, connection = weak_from_this(), action] {
      asio::post(io, [connection, action] {
        if (const auto self = connection.lock()) std::invoke(action, *self);
      });
    };
  }

  void dispatch(const HttpRoute& route, std::string body) {
    reply_ = std::make_shared<ReplyQueue>(site_.settings.max_backlog_bytes, remotely(&Connection::wake),
                                          remotely(&Connection::close));
    if (route.method == HttpRoute::Method::kGet) {
      guard(site_, *reply_, [&] { route.handler({.body = body}, reply_); });
    } else {
      run_on_pool([&route, body = std::move(body), reply = reply_] { route.handler({.body = body}, reply); });
    }
  }

  void run_on_pool(std::function<void()> work) {
    asio::post(site_.handlers, [&site = site_, reply = reply_, work = std::move(work)] {
      if (!reply->is_detached()) guard(site, *reply, work);
    });
  }

  // Sends what the handler writes, until the reply or the connection ends.
  awaitable<void> relay(bool is_chunked) {
    const std::chrono::milliseconds interval = site_.settings.heartbeat_interval;
    std::string heartbeat;
    Clock::time_point heartbeat_time = kNever;
    while (socket_.is_open()) {
      ReplyQueue::Output output = reply_->take();
      if (output.status) co_return co_await write_whole(*output.status, output.content_type, output.bytes, "");
      if (output.make_body) {
        run_on_pool([reply = reply_, make_body = std::move(output.make_body)] { reply->send(200, make_body()); });
      }

      std::string bytes;
      if (output.heartbeat) {
        heartbeat = std::move(*output.heartbeat);
        keeps_alive_ &= is_chunked;  // HTTP/1.0, which proxies still speak, ends a stream by closing
        bytes = head(200, std::format("Content-Type: text/event-stream\r\nCache-Control: no-cache\r\n"
                                      "X-Accel-Buffering: no\r\n{}",
                                      is_chunked ? "Transfer-Encoding: chunked\r\n" : ""));
      }
      const bool needs_heartbeat = output.bytes.empty() && !output.ends_events && Clock::now() >= heartbeat_time;
      const std::string& events = needs_heartbeat ? heartbeat : output.bytes;
      if (!events.empty()) bytes += is_chunked ? std::format("{:x}\r\n{}\r\n", events.size(), events) : events;
      if (output.ends_events) co_return co_await write(is_chunked ? bytes + "0\r\n\r\n" : bytes);

      if (bytes.empty()) {
        co_await wait(heartbeat_time);
      } else {
        co_await write(std::move(bytes));
        if (interval.count() > 0) heartbeat_time = Clock::now() + interval;
      }
    }
  }

  std::string head(int status, std::string_view headers) const {
    const std::string_view reason = http::obsolete_reason(http::int_to_status(status));
    return std::format("HTTP/1.1 {} {}\r\nServer: brasa\r\nConnection: {}\r\n{}\r\n", status, reason,
                       keeps_alive_ ? "keep-alive" : "close", headers);
  }

  awaitable<void> write_whole(int status, std::string_view content_type, std::string_view body,
                              std::string_view headers) {
    std::string bytes = head(status, std::format("Content-Type: {}; charset=utf-8\r\n"
                                                 "Content-Length: {}\r\n{}",
                                                 content_type, body.size(), headers));
    if (!omits_body_) bytes += body;
    return write(std::move(bytes));
  }

  // Closes the connection if the client takes nothing for too long.
  awaitable<void> write(std::string bytes) {
    asio::const_buffer rest = asio::buffer(bytes);
    while (rest.size() > 0 && socket_.is_open()) {
      error_code error;
      rest += socket_.write_some(rest, error);
      if (error && (error != asio::error::would_block || !co_await wait_for_room())) close();
    }
  }

  awaitable<bool> wait_for_room() {
    has_room_ = false;
    socket_.async_wait(tcp::socket::wait_write, [self = shared_from_this()](error_code /*error*/) {
      self->has_room_ = true;
      self->wake();
    });
    const Clock::time_point deadline = patience();
    while (!has_room_) {
      if (!co_await wait(deadline)) co_return false;
    }
    co_return true;
  }

  Site& site_;
  tcp::socket socket_;
  asio::steady_timer alarm_;
  boost::beast::flat_buffer input_;
  std::shared_ptr<ReplyQueue> reply_;  // while a request is being answered
  bool keeps_alive_ = true;
  bool omits_body_ = false;
  bool has_room_ = false;
};

tcp::acceptor bind_port(asio::io_context& io, const std::string& host, int port) {
  if (host.empty()) throw Error("cannot listen: the host is empty");
  if (port < 0 || port > 65535) throw Error("cannot listen on port {}: it must be from 0 to 65535", port);
  try {
    const auto found = tcp::resolver(io).resolve(host, std::to_string(port), tcp::resolver::numeric_service);
    // A name such as localhost may have both kinds of address, and clients of a local server mostly use IPv4.
    const auto ipv4 = std::ranges::find_if(found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    return {io, (ipv4 == found.end() ? found.begin() : ipv4)->endpoint()};
  } catch (const boost::system::system_error& error) {
    throw Error("cannot listen on {} port {}: {}", host, port, error.code().message());
  }
}

std::string url_of(const tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return std::format("http://{}:{}", endpoint.address().is_v6() ? '[' + address + ']' : address, endpoint.port());
}

}  // namespace

// Owns the listening socket and the threads.
class HttpServer::Acceptor {
 public:
  Acceptor(HttpSettings settings, HttpRefusals refusals)
      : site_{.settings = std::move(settings), .refusals = std::move(refusals)},
        socket_(bind_port(site_.io, site_.settings.host, site_.settings.port)),
        url_(url_of(socket_.local_endpoint())) {
    accept();
    thread_ = std::thread([this] { site_.io.run(); });
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): threads that cannot be stopped leave no way to go on
  ~Acceptor() { stop(); }

  const std::string& url() const { return url_; }

  void install(std::vector<HttpRoute> routes) {
    asio::post(site_.io, [this, routes = std::move(routes)]() mutable { site_.routes = std::move(routes); });
  }

  void stop() {
    if (!thread_.joinable()) return;
    asio::post(site_.io, [this] {
      socket_.close();
      retry_.cancel();
      while (!site_.connections.empty()) (*site_.connections.begin())->close();
    });
    thread_.join();
    site_.handlers.join();
  }

 private:
  void accept() {
    socket_.async_accept([this](error_code error, tcp::socket client) {
      if (!socket_.is_open()) return;
      if (error) {
        retry_later(error);
        return;
      }
      is_failing_ = false;
      std::make_shared<Connection>(site_, std::move(client))->start();
      accept();
    });
  }

  // Descriptors have run out, most likely. The client stays in the kernel's queue until a connection ends.
  void retry_later(error_code error) {
    if (!std::exchange(is_failing_, true)) spdlog::warn("cannot accept connections for now: {}", error.message());
    retry_.expires_after(kAcceptRetry);
    retry_.async_wait([this](error_code /*cancelled*/) { accept(); });
  }

  Site site_;
  tcp::acceptor socket_;
  std::string url_;
  asio::steady_timer retry_{site_.io};
  bool is_failing_ = false;
  std::thread thread_;
};

HttpServer::HttpServer(HttpSettings settings, HttpRefusals refusals)
    : acceptor_(std::make_unique<Acceptor>(std::move(settings), std::move(refusals))) {}

HttpServer::~HttpServer() = default;

const std::string& HttpServer::url() const { return acceptor_->url(); }

void HttpServer::serve(std::vector<HttpRoute> routes, const std::function<void()>& on_ready) {
  asio::io_context io;
  asio::signal_set signals(io, SIGINT, SIGTERM);
  signals.async_wait([](error_code /*error*/, int /*signal*/) {});
  acceptor_->install(std::move(routes));
  try {
    on_ready();
    io.run();
  } catch (...) {
    acceptor_->stop();  // the routes use things that unwinding is about to destroy
    throw;
  }
  acceptor_->stop();
}

}  // namespace brasa
