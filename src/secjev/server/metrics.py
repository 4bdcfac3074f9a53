"""What the server tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"secjev_{name}", text, labels, registry=registry)

        self.requests = counter("requests", "Responses sent.", "route", "status")
        self.tokens = counter("input_tokens", "Tokens that the model read.")
        self.questions = counter("questions", "Questions answered.")
        self.unfamiliar = counter("unfamiliar_questions", "Answers whose x_familiar is not true.")
        self.dropped = counter("dropped_requests", "Requests whose client left before their turn.")
        self.escalated = counter("escalated_questions", "Questions that the escalation target answered.")
        self.escalation_failures = counter("escalation_failures", "Questions that it should have, but didn't.")
        self.waiting = Gauge("secjev_waiting_requests", "Requests in the queue.", registry=registry)
        self.seconds = Histogram(
            "secjev_request_seconds", "Time to a response.", ["route"], registry=registry, buckets=_SECONDS
        )
        self.batch = Histogram(
            "secjev_batch_requests", "Requests that ran together.", registry=registry, buckets=(1, 2, 4, 8, 16, 32, 64)
        )
