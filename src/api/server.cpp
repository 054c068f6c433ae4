#include "api/server.h"

#include <initializer_list>
#include <utility>

#include "api/json_text.h"
#include "api/routes.h"

namespace brasa {
namespace {

using Reply = std::shared_ptr<HttpReply>;
using Paths = std::initializer_list<const char*>;

class RouteTable {
 public:
  explicit RouteTable(const ServedModel& model) : model_(model) {}

  // A GET with an answer that never changes, and that needs no key.
  void publish(Paths paths, const Json& answer) {
    const auto handler = [body = serialize(answer)](const HttpRequest&, const Reply& reply) { reply->send(200, body); };
    for (const char* path : paths)
      routes_.push_back({.method = HttpRoute::Method::kGet, .path = path, .handler = handler, .needs_key = false});
  }

  // A GET whose answer is made each time.
  void report(const char* path, std::function<void(HttpReply&)> respond) {
    const auto handler = [respond = std::move(respond)](const HttpRequest&, const Reply& reply) { respond(*reply); };
    routes_.push_back({.method = HttpRoute::Method::kGet, .path = path, .handler = handler});
  }

  // A POST that is answered without the engine.
  void answer(Paths paths, std::function<Json(const Field&)> respond) {
    post(paths, [respond = std::move(respond)](const Field& body, const Reply& reply) {
      reply->send(200, serialize(respond(body)));
    });
  }

  // A POST that generates.
  void complete(Paths paths, std::function<std::unique_ptr<Dialect>(const Field&)> read) {
    post(paths, [&model = model_, read = std::move(read)](const Field& body, const Reply& reply) {
      generate(read(body), model, reply);
    });
  }

  std::vector<HttpRoute> take() { return std::move(routes_); }

 private:
  void post(Paths paths, std::function<void(const Field&, const Reply&)> handle) {
    const auto handler = [handle = std::move(handle)](const HttpRequest& request, const Reply& reply) {
      try {
        const Json body = parse_object(request.body, "the request's body");
        handle(Field(body), reply);
      } catch (const RequestError& error) {
        reply->send(400, serialize(error.json()));
      }
    };
    for (const char* path : paths)
      routes_.push_back({.method = HttpRoute::Method::kPost, .path = path, .handler = handler});
  }

  const ServedModel& model_;
  std::vector<HttpRoute> routes_;
};

std::string refusal_body(int status, std::string_view message, std::string_view /*path*/) {
  return serialize(error_json(status, message));
}

}  // namespace

ApiServer::ApiServer(HttpSettings settings)
    : http_(std::move(settings), {.body = refusal_body, .not_ready = "Loading model"}) {}

void ApiServer::serve(const ServedModel& model, const std::function<void()>& on_ready) {
  RouteTable routes(model);
  routes.publish({"/health", "/v1/health"}, {{"status", "ok"}});
  routes.publish({"/v1/models", "/models"}, list_models(model));
  routes.report("/slots", [&](HttpReply& reply) { reply.send(200, serialize(list_slots(model.engine))); });
  routes.report("/metrics", [&](HttpReply& reply) { reply.send_text(write_metrics(model.engine)); });
  routes.complete({"/v1/chat/completions", "/chat/completions"},
                  [&](const Field& body) { return read_chat_completion(body, model); });
  routes.complete({"/v1/completions"}, [&](const Field& body) { return read_text_completion(body, model); });
  routes.complete({"/completion", "/completions"},
                  [&](const Field& body) { return read_native_completion(body, model); });
  routes.answer({"/tokenize"}, [&](const Field& body) { return tokenize(body, model.tokenizer); });
  routes.answer({"/detokenize"}, [&](const Field& body) { return detokenize(body, model.tokenizer); });
  routes.answer({"/apply-template"}, [&](const Field& body) { return apply_template(body, model.chat); });
  http_.serve(routes.take(), on_ready);
}

}  // namespace brasa
