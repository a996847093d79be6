"""Plays seeded conversations to jobwire and to beanstalkd, and compares every reply.

`SEEDS` says how many of each kind there are, and `SEED` is the first.
"""

import os
import re
from collections import Counter
from contextlib import ExitStack
from random import Random

import pytest

from support import wait_until
from support_beanstalkd import Connection, beanstalkd, jobwire

FIRST_SEED = int(os.environ.get("SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "4")))
STEPS = 400
CONNECTIONS = 4
NO_JOB = 987654321

TUBES = ["default", "default", "a", "b", "A-z+/;.$_(9)", "x" * 200]
PRIORITIES = [0, 0, 1, 1023, 1024, 2**31 - 2, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1]
# So far apart that no job falls due, and the order of their times is plain.
DELAYS = [0, 0, 0, 0, 1000, 2000, 2**32 - 1]
BODIES = [b"", b"abc", b'"abc"', b"{}", b' {"a" : 1}\n', b"\r\n", b"\0", b"\xff\xfe", b"1e999"]
BODIES += ["é\\".encode(), b'"\\ud800"', b'"\\u0000"', b"[" * 3000 + b"]" * 3000, b"z" * 65535]
MALFORMED = [
    *(b"", b"nonsense", b"PUT 0 0 1 1", b"put", b"put 0 0 1", b"put -1 0 1 1", b"put 0 0 1 1 "),
    *(b"put 4294967296 0 1 1", b"put 0 0 1 1x", b"use", b"use ", b"use -a"),
    *(b"use a b", b"use  a", b"use " + b"x" * 201, b"watch a*", b"ignore \xff", b"delete"),
    *(b"delete x", b"delete 1 ", b"delete 18446744073709551616", b"delete 18446744073709551615"),
    *(b"release 1", b"bury 1 -1", b"kick x", b"kick ", b"kick 18446744073709551616", b"statsx"),
    *(b"stats-job", b"stats-tube ", b"peek-ready ", b"peek", b"reserved", b"reserve-job"),
    *(b"reserve-with-timeout", b"reserve-with-timeout 9223372036854775808", b"list-tubes "),
    *(b"pause-tube", b"pause-tube a", b"pause-tube -a 1", b"pause-tube a 1 ", b"stats\0"),
    b"x" * 500,
]
ODD = [b"kick -1", b"kick +1x", b"kick \t2", b"kick 4294967297", b"reserve-with-timeout x"]
ODD += [b"reserve-with-timeout 4294967296", b"pause-tubea 0", b"pause-tube   b  0"]

OF_THE_PROCESS = re.compile(r"pid|rusage-.*|uptime|binlog-.*|file")
# The two servers are asked one after the other, perhaps on a busy machine.
TIMES = {"age", "time-left", "pause-time-left"}
TIME_TOLERANCE_SECONDS = 60


def comparable(reply: bytes, ids: dict[int, int]) -> tuple[object, list[int]]:
    """What must be equal, with each id as its job's number, and the times that must be near."""
    head, _, body = reply.partition(b"\r\n")
    words = head.split(b" ")
    if words[0] == b"INSERTED":
        ids[int(words[1])] = len(ids)
    if words[0] in (b"INSERTED", b"RESERVED", b"FOUND"):
        return (words[0], ids[int(words[1])], words[2:], body), []
    if words[0] != b"OK":
        return reply, []
    lines, times = body.decode().split("\n"), []
    if lines[1].startswith("- "):
        return (head, sorted(lines)), []
    for place, line in enumerate(lines):
        key, _, value = line.partition(": ")
        if key == "id" and place == 1:
            lines[place] = f"id: {ids[int(value)]}"
        elif key in TIMES:
            lines[place] = key
            times.append(int(value))
        elif key == "id" or OF_THE_PROCESS.fullmatch(key):
            lines[place] = key
    return lines, times


class Side:
    """One server's connections, and the number of each of its jobs."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.ids: dict[int, int] = {}
        self.control = Connection(port)
        self.connections = [Connection(port) for _ in range(CONNECTIONS)]

    def send(self, who: int, commands: list[tuple[bytes, int | None]]) -> None:
        ids = list(self.ids)
        lines = [text if job is None else text % ids[job] for text, job in commands]
        self.connections[who].send(b"".join(line + b"\r\n" for line in lines))

    def close(self) -> None:
        for connection in [self.control, *self.connections]:
            connection.close()


class Conversation:
    """One client at most waits at a time, as the order of waiters may differ."""

    def __init__(self, seed: int, real: Side, ours: Side) -> None:
        self.random = Random(seed)
        self.real, self.sides = real, [real, ours]
        self.waiter: int | None = None
        self.reserves = 0
        self.reserved: list[list[int]] = [[] for _ in range(CONNECTIONS)]
        self.words: Counter[bytes] = Counter()

    def command(self, who: int) -> tuple[bytes, int | None]:
        """Its text, and the number of the job whose id goes in it."""
        pick = self.random.choice
        tube, priority, delay = pick(TUBES), pick(PRIORITIES), pick(DELAYS)
        kind = self.random.randrange(100)
        if kind < 18:
            body = pick(BODIES) if kind else b"y" * 65536
            return b"put %d %d 500 %d\r\n%s" % (priority, delay, len(body), body), None
        if kind < 34:
            return b"reserve-with-timeout 0", None
        if kind < 66:
            verbs = ["delete %d", "touch %d", "peek %d", "stats-job %d", "kick-job %d"]
            verbs += [
                "reserve-job %d",
                *[f"release %d {priority} {delay}", f"bury %d {priority}"] * 2,
            ]
            text, count = pick([*verbs, "delete %d"]).encode(), len(self.real.ids)
            own = self.reserved[who][-3:] if self.random.random() < 0.7 else []
            jobs = own or range(max(0, count - 25), count)
            return (text, pick(jobs)) if jobs and kind > 34 else (text % NO_JOB, None)
        if kind < 70:
            return pick(MALFORMED + ODD), None
        others = [f"{verb} {tube}" for verb in ["use", "watch", "watch", "ignore", "stats-tube"]]
        others += [f"kick {pick([0, 1, 2, 100])}", f"pause-tube {tube} {pick([0, 0, 0, 1000])}"]
        others += ["peek-ready", "peek-delayed", "peek-buried", "stats-tube default"]
        others += [pick(["list-tubes", "list-tube-used", "list-tubes-watched"])]
        return pick(others).encode(), None

    def compare(self, who: int, asked: object) -> None:
        replies = [side.connections[who].reply() for side in self.sides]
        (expected, times), (found, our_times) = [
            comparable(reply, side.ids) for reply, side in zip(replies, self.sides, strict=True)
        ]
        assert found == expected, f"connection {who}: {asked}"
        assert our_times == pytest.approx(times, abs=TIME_TOLERANCE_SECONDS)
        word = replies[0].split()[0] if replies[0] else b"closed"
        self.words[word] += 1
        if word == b"RESERVED":
            self.reserved[who].append(self.real.ids[int(replies[0].split()[1])])

    def agreed_stats(self) -> dict[str, str]:
        """Waits for both servers to have heard what was sent, and to count the same."""
        seen = []

        def agree() -> bool:
            for side in self.sides:
                side.control.send(b"stats\r\n")
            seen[:] = [comparable(side.control.reply(), {})[0] for side in self.sides]
            return seen[0] == seen[1] and f"cmd-reserve: {self.reserves}" in seen[0]

        try:
            wait_until(agree, "the statistics agree")
        except AssertionError:
            assert seen[1] == seen[0]
            raise
        return dict(line.split(": ", 1) for line in seen[0] if ": " in line)

    def reconnect(self, who: int) -> None:
        """The old connection ends in one of the ways that a client has."""
        quits = self.random.random() < 0.5 and who != self.waiter
        for side in self.sides:
            connection = side.connections[who]
            connection.send(b"quit\r\n") if quits else connection.half_close()
        if who == self.waiter:
            self.waiter = None
            self.compare(who, "the end of a wait")
        self.compare(who, "the end")
        for side in self.sides:
            side.connections[who].close()
            side.connections[who] = Connection(side.port)
            side.send(who, [(b"list-tube-used", None)])
        self.compare(who, "the start")

    def step(self) -> None:
        who, kind = self.random.randrange(CONNECTIONS), self.random.randrange(100)
        if kind < 4:
            self.reconnect(who)
        elif kind < 20 and self.waiter is None:
            self.waiter, self.reserves = who, self.reserves + 1
            for side in self.sides:
                side.send(who, [(b"reserve", None)])
        elif who != self.waiter:
            commands = [self.command(who) for _ in range(self.random.choice([1, 1, 2, 8]))]
            for side in self.sides:
                side.send(who, commands)
            for text, job in commands:
                self.compare(who, (text[:60], job))
        if self.agreed_stats()["current-waiting"] == "0" and self.waiter is not None:
            self.compare(self.waiter, "a reserve that may have waited")
            self.waiter = None


@pytest.fixture
def sides(tmp_path):
    with ExitStack() as stack:
        real = Side(stack.enter_context(beanstalkd()))
        ours = Side(stack.enter_context(jobwire(tmp_path, "--beanstalkd-sync=off")).tube_port)
        stack.callback(real.close)
        stack.callback(ours.close)
        yield real, ours


@pytest.mark.parametrize("seed", SEEDS)
def test_several_clients_get_the_same_replies(sides, seed):
    conversation = Conversation(seed, *sides)
    for _ in range(STEPS):
        conversation.step()
    assert {b"RESERVED", b"DELETED", b"RELEASED", b"BURIED", b"KICKED"} <= set(conversation.words)


def garbled(random: Random) -> bytes:
    """Lines with bytes lost and added, and lengths around that of beanstalkd's buffer."""
    lines = [*MALFORMED, *ODD, b"put 1 0 500 3\r\nabc", b"reserve", b"watch a", b"peek-ready"]
    lines += [b"x" * length for length in [221, 222, 223, 224, 225, 447, 448]]
    text = bytearray(b"".join(random.choice(lines) + b"\r\n" for _ in range(30)))
    for _ in range(random.randrange(6)):
        at = random.randrange(len(text))
        text[at : at + random.randrange(3)] = random.choice([b"", b"\r", b"\n", b" ", b"\r\n"])
    # Ids differ, so no command may name a job that exists.
    return re.sub(rb"(delete|bury|release) +1", rb"\1 %d" % NO_JOB, bytes(text))


@pytest.mark.parametrize("seed", SEEDS)
def test_garbled_input_gets_the_same_replies(sides, seed):
    random = Random(seed)
    for _ in range(50):
        text, size, transcripts = garbled(random), random.choice([1, 7, 300, 100_000]), []
        for side in sides:
            connection = Connection(side.port)
            for start in range(0, len(text), size):
                connection.send(text[start : start + size])
            connection.half_close()
            replies = iter(connection.reply, b"")
            transcripts.append([comparable(reply, side.ids)[0] for reply in replies])
            connection.close()
        assert transcripts[1] == transcripts[0], text
