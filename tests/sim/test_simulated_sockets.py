"""HTTP, websockets and plain streams under simulated time. The servers run in threads, in real time."""

import asyncio
import http.server
import socket
import socketserver
import ssl
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import aiohttp
import httpx
import httpx2
import pytest
import redis.asyncio
import trustme
import websockets.asyncio.client
import websockets.sync.server
from support import DAY, SECOND, T0

from asched import InvalidValueError
from asched.sim import Simulation, SimulationError
from asched.sim.real_io import calls, focus


@contextmanager
def running(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def lines_server(answer):
    """Sends what `answer` yields for each line."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    for packet in answer(line):
                        time.sleep(0.01)
                        self.wfile.write(packet)

    return running(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


@asynccontextmanager
async def stream(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        yield reader, writer


class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        time.sleep(0.6 if body == b"slowly" else 0)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        for part in body[:1], body[1:]:
            time.sleep(0.005)
            self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture(params=["http", "https"])
def echo(request):
    server, client = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo), ssl.create_default_context()
    server.bodies, server.client_context = [], client
    if request.param == "https":
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("localhost").configure_cert(context)
        authority.configure_trust(client)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    with running(server) as port:
        server.url = f"{request.param}://localhost:{port}/"
        yield server


@asynccontextmanager
async def poster(library, server):
    if library is aiohttp:
        async with aiohttp.ClientSession() as session:

            async def post(body):
                async with session.post(server.url, data=body, ssl=server.client_context) as response:
                    return await response.read()

            yield post
    else:
        async with library.AsyncClient(trust_env=False, verify=server.client_context) as client:

            async def post(body):
                return (await client.post(server.url, content=body)).content

            yield post


@pytest.mark.parametrize("library", [httpx, httpx2, aiohttp], ids=lambda each: each.__name__)
def test_requests_take_no_time_and_keep_their_order(echo, library, monkeypatch):
    monkeypatch.setattr(focus, "SILENCE", 3600)  # A request that needed the others to go on would run out of patience.
    bodies = [b"first", b"x" * 900_000, b"third"]

    async def main(sim):
        async with poster(library, echo) as post:
            for _ in range(2):
                async with asyncio.timeout(0.001):
                    assert await asyncio.gather(*map(post, bodies)) == bodies
                await sim.advance(seconds=1)
            await sim.advance(days=1)
        assert sim.now() == T0 + DAY + 2 * SECOND

    orders = set()
    for _ in range(3):
        Simulation().run(main)
        orders.add(tuple(map(len, echo.bodies)))
        echo.bodies.clear()
    assert len(orders) == 1


@pytest.mark.parametrize("echo", ["http"], indirect=True)
@pytest.mark.parametrize("library", [httpx, aiohttp], ids=lambda each: each.__name__)
async def test_a_request_is_waited_for_longer_than_a_mere_write(sim, echo, library, monkeypatch):
    monkeypatch.setattr(calls, "_ANSWER_SECONDS", 0.1)
    async with poster(library, echo) as post, asyncio.timeout(0.001):
        assert await post(b"slowly") == b"slowly"


async def test_a_reply_that_is_read_through_wait_for_or_from_a_bare_socket(sim):
    loop = asyncio.get_running_loop()
    with lines_server(lambda line: [line[:2], line[2:]]) as port:
        async with stream(port) as (reader, writer):
            writer.write(b"hello\n")
            assert await asyncio.wait_for(reader.readline(), 0.001) == b"hello\n"
        with socket.socket() as sock:
            sock.setblocking(False)
            async with asyncio.timeout(0.001):
                await loop.sock_connect(sock, ("127.0.0.1", port))
                await loop.sock_sendall(sock, b"a\n")
                assert await loop.sock_recv(sock, 2) == b"a\n"


@pytest.mark.parametrize("kind", ["tcp", "unix"])
async def test_a_server_on_this_loop_lives_in_simulated_time(sim, kind, tmp_path, monkeypatch):
    async def serve(reader, writer):
        with closing(writer):
            line = await reader.readline()
            await asyncio.sleep(86_400)
            writer.write(line)

    monkeypatch.chdir(tmp_path)
    if kind == "tcp":
        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    else:
        server = await asyncio.start_unix_server(serve, "socket")
        reader, writer = await asyncio.open_unix_connection("socket")
    with closing(server), closing(writer):
        writer.write(b"hello\n")
        assert (await reader.readline(), sim.now()) == (b"hello\n", T0 + DAY)


async def next_headline(reader):
    return await asyncio.wait_for(reader.readline(), 10 * 86_400)


def following_a_feed(port):
    async def main(sim):
        async with stream(port) as (reader, writer):

            async def follow():
                while await next_headline(reader):
                    pass

            writer.write(b"subscribe\n")
            following = asyncio.create_task(follow())
            await sim.advance(days=1)
            following.cancel()
            await asyncio.wait([following])
        return sim.now()

    return main


@pytest.mark.parametrize("headlines", [1, 1000], ids=["silent", "chatty"])
def test_an_unknown_listener_is_named_with_the_cure(headlines):
    with (
        lines_server(lambda _: [b"news\n"] * headlines) as port,
        pytest.raises(SimulationError, match=r"(?s)sim\.listener\(\).*in next_headline: return await"),
    ):
        Simulation(patience=SECOND / 2).run(following_a_feed(port))


def test_a_listener_that_is_declared_lets_time_pass():
    simulation = Simulation()
    assert simulation.listener(next_headline) is next_headline
    with lines_server(lambda _: [b"news\n"]) as port:
        assert simulation.run(following_a_feed(port)) == T0 + DAY
    with pytest.raises(InvalidValueError, match="not a Python function"):
        simulation.listener("next_headline")


async def test_a_query_inside_a_listener_still_holds_time(sim, database):
    @sim.listener
    async def listens_and_stores(db):
        await db.execute("INSERT INTO notes VALUES (1)")

    async with database.connect() as db, asyncio.timeout(0.001):
        await listens_and_stores(db)
    assert database.notes() == [1]


async def test_a_write_without_an_answer_is_reported_once(sim, monkeypatch):
    monkeypatch.setattr(calls, "_ANSWER_SECONDS", 0.1)

    async def ship_logs(writer):
        for _ in range(50):
            writer.write(b"a line\n")
            await asyncio.sleep(1)

    with lines_server(lambda _: []) as port:
        async with stream(port) as (_, writer):
            with pytest.warns(RuntimeWarning, match=r"(?s)no answer.*in ship_logs") as caught:
                await ship_logs(writer)
    assert len(caught) == 1


@pytest.fixture
def websocket_url():
    def shout(peer):
        for message in peer:
            time.sleep(0.02)
            peer.send(message.upper())

    with websockets.sync.server.serve(shout, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


async def idles_for_a_day(sim, waiting):
    task = asyncio.create_task(waiting)
    await sim.advance(days=1)
    assert (task.cancel(), sim.now()) == (True, T0 + DAY)
    await asyncio.wait([task])


async def test_websockets(sim, websocket_url):
    async with websockets.asyncio.client.connect(websocket_url, proxy=None, ping_interval=7200) as peer:
        await peer.send("hi")
        assert await asyncio.wait_for(peer.recv(), 0.001) == "HI"
        await idles_for_a_day(sim, peer.wait_closed())


async def test_a_websocket_of_aiohttp(sim, websocket_url):
    async with aiohttp.ClientSession() as session, session.ws_connect(websocket_url) as peer:
        await peer.send_str("hi")
        assert await peer.receive_str(timeout=0.001) == "HI"
        await idles_for_a_day(sim, peer.receive())


async def test_redis_and_its_subscriptions(sim):
    replies = {
        b"PING": b"+PONG\r\n",
        b"CLIENT": b"+OK\r\n",
        b"SUBSCRIBE": b"*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n",
    }
    with lines_server(lambda line: [replies.get(line.strip(), b"")]) as port:
        async with redis.asyncio.Redis(host="127.0.0.1", port=port, protocol=2) as client, client.pubsub() as channel:
            assert await client.ping()
            await channel.subscribe("c")
            assert (await channel.get_message(timeout=0.001))["type"] == "subscribe"
            await idles_for_a_day(sim, channel.get_message(timeout=10**6))
