import time

from api.scripted import Server, request_bytes, script
from prometheus_client.parser import text_string_to_metric_families


def samples(server):
    """As Prometheus's own client reads them."""
    reply, text = server.exchange("/metrics")
    assert reply.getheader("Content-Type").startswith("text/plain")
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_count_what_was_done(build):
    with Server(build) as server:
        timings = [server.ask("/completion", {"prompt": script("abc"), "n_predict": 3})["timings"] for _ in range(2)]
        found = samples(server)
    assert found["llamacpp:prompt_tokens_total",] == sum(one["prompt_n"] for one in timings)
    assert found["brasa:prompt_tokens_cached_total",] == sum(one["cache_n"] for one in timings) > 0
    assert found["llamacpp:tokens_predicted_total",] == 6
    assert found["llamacpp:requests_processing",] == found["brasa:pool_used_tokens",] == 0
    assert found["brasa:time_to_first_token_seconds_bucket", "+Inf"] == found["brasa:request_seconds_count",] == 2
    assert found["brasa:time_between_tokens_seconds_count",] == 4


def test_slots_show_a_running_request(build):
    with Server(build, pass_ms=20) as server, server.connect() as connection:
        assert not any(slot["is_processing"] for slot in server.ask("/slots"))
        connection.sendall(request_bytes("/completion", {"prompt": [1, 2, 3], "n_predict": 500, "ignore_eos": True}))
        while not (slot := server.ask("/slots")[0])["is_processing"]:
            time.sleep(0.01)
    (progress,) = slot["next_token"]
    assert slot["n_prompt_tokens"] == 3 and progress["n_decoded"] + progress["n_remain"] == 500
