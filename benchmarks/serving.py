"""The server under many clients, overload, varied shapes and bad requests. The clients share its cores.

python benchmarks/serving.py [added] [largest] [idle] [throughput] [overload] [memory] [bad]
"""

import asyncio
import http.client
import json
import re
import resource
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import median

import numpy as np
import uvloop
from speed import FOUR, ONE, new_state, race, server

import secjev
from secjev.packs import NAMES, get_pack
from secjev.server.body import zstd

RANDOM = Random(0)
EXAMPLES = [get_pack(name).example() for name in NAMES]


def message(body: bytes | None, headers: str = "") -> bytes:
    line = "GET /health" if body is None else "POST /v1/systemone"
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body or b'')}\r\n\r\n"
    return head.encode() + (body or b"")


def asking(tokens: int) -> bytes:
    return message(json.dumps({"state": new_state(tokens), "questions": ONE}).encode())


async def client(address: str, messages: Iterator[bytes]) -> list[tuple[int, float]]:
    """Each message's status and seconds, one after the other on one connection."""
    reader, writer = await asyncio.open_connection(*address.split(":"))
    results = []
    for content in messages:
        start = time.perf_counter()
        writer.write(content)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        results.append((int(head[9:12]), time.perf_counter() - start))
    writer.close()
    return results


async def together(address: str, messages: list[bytes], clients: int = 64) -> tuple[Counter[int], float]:
    """The statuses, and requests a second."""
    start, shared = time.perf_counter(), iter(messages)
    results = await asyncio.gather(*(client(address, shared) for _ in range(clients)))
    return Counter(status for own in results for status, _ in own), len(messages) / (time.perf_counter() - start)


def megabytes(process: int, field: str) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1000


async def added(address: str, _: int) -> None:
    (model := secjev.load()).warm_up()
    connection = http.client.HTTPConnection(address)

    def post(state: str) -> None:
        connection.request("POST", "/v1/systemone", json.dumps({"state": state, "questions": ONE}).encode())
        json.loads(connection.getresponse().read())["answers"]

    def send(state: str) -> None:
        """With next to no work of a client's own."""
        bare.sendall(message(json.dumps({"state": state, "questions": ONE}).encode()))
        reply = b""
        while not reply.endswith(b"}}"):
            reply += bare.recv(2**16)

    with socket.create_connection(address.split(":")) as bare:
        for tokens in (30, 300):
            ways = (lambda state: model.ask(state, ONE), post, send)
            direct, *served = race([(way, tokens) for way in ways], calls=10, rounds=15)
            whole, own = np.median(served - direct, axis=1)
            print(f"HTTP adds {whole:.2f} ms at {tokens} tokens with http.client, and {own:.2f} ms on a bare socket")


async def largest(address: str, process: int) -> None:
    options = {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(map(str, range(255)))}
    most = {"state": new_state(8_192), "questions": dict.fromkeys(map(str, range(63)), options)}
    padded = {"state": [0] * 2_700_000, "questions": ONE}
    for name, request in {"63 questions of 255 options on 8,192 tokens": most, "8 MB of numbers": padded}.items():
        large = asyncio.create_task(client(address, iter([message(json.dumps(request).encode())])))
        beside: dict[int, list[tuple[int, float]]] = {30: [], 300: [], 2_000: []}
        while not large.done():
            for tokens, results in beside.items():
                await asyncio.sleep(0.2)
                results += await client(address, iter([asking(tokens)]))
        [(status, seconds)] = await large
        print(f"{name}: {status} in {seconds:.1f} s, peak {megabytes(process, 'VmHWM'):.0f} MB")
        for tokens, results in beside.items():
            print(f"  {tokens} tokens beside it: {summary(results)}")


def summary(results: list[tuple[int, float]]) -> str:
    statuses, seconds = zip(*results, strict=True)
    return f"median {1000 * median(seconds):.1f} ms, slowest {1000 * max(seconds):.1f} ms, {dict(Counter(statuses))}"


async def idle(address: str, _: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4_096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    connections, checks = [], []
    for number in range(2_000):
        connections.append(await asyncio.open_connection(*address.split(":")))
        connections[-1][1].write(message(None)[: 20 * (number % 2)])
    start = time.perf_counter()
    for _ in range(50):
        checks += await client(address, iter([message(None)]))
    print(f"/health beside 2,000 connections that sent nothing or half a header: {summary(checks)}")
    await asyncio.gather(*(reader.read() for reader, _ in connections))
    print(f"  the server closed them all within {time.perf_counter() - start:.0f} s")


async def throughput(address: str, _: int) -> None:
    (model := secjev.load()).warm_up()
    for tokens, count in ((30, 640), (300, 256)):
        rounds = []
        for _ in range(3):
            requests = [{"state": new_state(tokens), "questions": ONE} for _ in range(count)]
            start = time.perf_counter()
            model.ask_many(requests)
            batch = count / (time.perf_counter() - start)
            statuses, rate = await together(address, [asking(tokens) for _ in range(count)])
            rounds.append(rate / batch)
        print(f"64 clients, {tokens} tokens: {median(rounds):.0%} of ask_many's rate, {dict(statuses)}")
    own, held = [], []
    for _ in range(5):
        long = asyncio.create_task(client(address, iter([asking(8_000)])))
        await asyncio.sleep(0.005)
        held += [seconds for _, seconds in await client(address, iter([asking(30)]))]
        own += [seconds for _, seconds in await long]
    print(
        f"8,000 tokens take {1000 * median(own):.0f} ms, and a short request beside them {1000 * median(held):.0f} ms"
    )


async def overload(address: str, _: int) -> None:
    _, capacity = await together(address, [asking(300) for _ in range(192)])
    messages, sent, start = [asking(300) for _ in range(500)], [], time.perf_counter()
    while (now := time.perf_counter() - start) < 60:
        for number in range(len(sent), int(3 * capacity * now)):
            content = message(None) if number % 20 == 0 else messages[number % len(messages)]
            sent.append(asyncio.create_task(client(address, iter([content]))))
        await asyncio.sleep(0.005)
    results = [result for [result] in await asyncio.gather(*sent)]
    health, asked = results[::20], [result for number, result in enumerate(results) if number % 20]
    print(f"three times {capacity:.0f} a second, for a minute: {dict(Counter(status for status, _ in asked))}")
    answer, check = (max(seconds for _, seconds in own) for own in (asked, health))
    print(f"  slowest answer {answer:.1f} s, slowest health check {1000 * check:.0f} ms")


def varied() -> bytes:
    tokens = 8_000 if RANDOM.random() < 0.001 else int(2 * 400 ** RANDOM.random() ** 2)
    questions = dict(RANDOM.sample(sorted(FOUR.items()), RANDOM.choice((1, 1, 1, 2))))
    state = RANDOM.choice((new_state(tokens), {new_state(2): RANDOM.random(), "text": new_state(tokens)}))
    return message(json.dumps({"state": state, "questions": questions}).encode())


async def memory(address: str, process: int) -> None:
    sizes = []
    for _ in range(10):
        statuses, _ = await together(address, [varied() for _ in range(2_000)], clients=8)
        assert set(statuses) == {200}, statuses
        sizes.append(megabytes(process, "VmRSS"))
    print(f"after 2,000 and 20,000 requests: {sizes[0]:.0f} and {sizes[-1]:.0f} MB, {sizes[-1] / sizes[0] - 1:+.1%}")


def broken() -> bytes:
    """An example with a stretch of it replaced."""
    body = json.dumps(RANDOM.choice(EXAMPLES)).encode()
    cuts = [match.start() for match in re.finditer(rb'["{}[\]:,]|(?<= )\S', body)]
    start = RANDOM.choice(cuts)
    junk = (b"null", b"NaN", b"1e999", b"9" * 5_000, b'"\\ud800"', b"[]", b"{}", b'""', b"true", RANDOM.randbytes(3))
    end = min((cut for cut in cuts if cut > start + RANDOM.randrange(40)), default=len(body))
    return message(body[:start] + RANDOM.choice(junk) + body[end:])


async def bad(address: str, process: int) -> None:
    resource.prlimit(process, resource.RLIMIT_DATA, (2**30, 2**30))
    cases = {
        "100 MB": message(b" " * 10**8),
        "a bomb of 4 GB": message(zstd.compress(b" " * 10**7) * 400, "Content-Encoding: zstd\r\n"),
        "100,000 levels": message(b'{"state": ' + b"[" * 10**5 + b"]" * 10**5 + b"}"),
    }
    for name, content in cases.items():
        [(status, seconds)] = await client(address, iter([content]))
        print(f"{name}: {status} in {1000 * seconds:.0f} ms, peak {megabytes(process, 'VmHWM'):.0f} MB")
    print("10,000 damaged examples:", dict((await together(address, [broken() for _ in range(10_000)], 8))[0]))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("added", "largest", "idle", "throughput", "overload", "memory", "bad"):
        with server() as started:
            uvloop.run(globals()[part](*started))
