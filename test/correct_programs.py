"""Writes MPI programs that are correct, but whose waits look like a hang when the link is slow.

Messages overlap here, as they do not in mpi_generator.py: a receive may be posted steps before its send, and a send
started steps before its receive. No step relies on a standard send being buffered.

    python3 test/correct_programs.py SEED    prints one program
"""

import sys
from dataclasses import dataclass

from mpi_generator import BLOCKING_SENDS, COLLECTIVES, PRELUDE, RECEIVES, ROOTED, SENDS, SHIFTS, Program, Writer

LARGE = 1 << 16
STEPS = 8

_MESSAGE = "{count}, MPI_INT, {peer}, {tag}, {comm}"
_PERSISTENT = (
    "(out, " + _MESSAGE + ", request); MPI_Start(request); MPI_Wait(request, status); MPI_Request_free(request);"
)
BUFFERED_SENDS = [
    f"MPI_Bsend(out, {_MESSAGE});",
    f"MPI_Ibsend(out, {_MESSAGE}, request); MPI_Wait(request, status);",
    "MPI_Bsend_init" + _PERSISTENT,
]
ALL_SENDS = [*SENDS, *BLOCKING_SENDS, *BUFFERED_SENDS, "MPI_Send_init" + _PERSISTENT, "MPI_Ssend_init" + _PERSISTENT]
ALL_RECEIVES = [
    *RECEIVES,
    "MPI_Message m; MPI_Mprobe({peer}, {tag}, {comm}, &m, status); MPI_Mrecv(in, {count}, MPI_INT, &m, status);",
]
STARTED_SENDS = [
    f"MPI_Isend(out, {_MESSAGE}, {{request}});",
    f"MPI_Issend(out, {_MESSAGE}, {{request}});",
    f"MPI_Send_init(out, {_MESSAGE}, {{request}}); MPI_Startall(1, {{request}});",
]
STARTED_RECEIVES = [
    f"MPI_Irecv({{buffer}}, {_MESSAGE}, {{request}});",
    f"MPI_Recv_init({{buffer}}, {_MESSAGE}, {{request}}); MPI_Start({{request}});",
]
SETUP = f"""\
    static MPI_Request started[64];
    static int early[64][{LARGE}];
    static char attached[16 << 20];
    MPI_Buffer_attach(attached, sizeof attached);
"""


@dataclass(frozen=True)
class Message:
    comm: object
    sender: int
    receiver: int
    tag: int
    count: int

    def envelope(self):
        return self.comm.name, self.sender, self.receiver, self.tag


class CorrectWriter(Writer):
    def __init__(self, seed, nap):
        super().__init__(seed, most_ranks=4)
        self.nap_seconds = nap
        self.halves = []  # messages of which only the send or the receive has started, each with what ends it
        self.requests = 0

    def new_message(self, comm=None, pair=None, counts=(1, LARGE, LARGE)):
        """A tag tells its sender, so that MPI_ANY_SOURCE has one outcome. Tags recur, and share buckets."""
        comm = comm or self.pick_comm()
        sender, receiver = pair or self.random.sample(comm.members, 2)
        taken = {message.envelope() for message, _ in self.halves}
        tags = [tag for tag in range(sender, 256, 8) if (comm.name, sender, receiver, tag) not in taken]
        return Message(comm, sender, receiver, self.random.choice(tags[:3]), self.random.choice(counts))

    def send(self, styles, message, **values):
        values = {"comm": message.comm.name, "tag": message.tag, "count": message.count} | values
        self.message(styles, message.comm, message.sender, message.receiver, values)

    def receive(self, styles, message, **values):
        values = {"comm": message.comm.name, "tag": message.tag, "count": message.count} | values
        self.message(styles, message.comm, message.receiver, message.sender, values)

    def wildcards(self, message):
        overtakes = any(other.envelope()[:3] == message.envelope()[:3] for other, _ in self.halves)
        return self.random.choice([{}, {}, {"peer": "MPI_ANY_SOURCE"}, {} if overtakes else {"tag": "MPI_ANY_TAG"}])

    def new_request(self):
        self.requests += 1
        return {"request": f"started + {self.requests}", "buffer": f"early[{self.requests}]"}

    def wait(self, rank, request):
        self.emit([rank], f"MPI_Wait({request['request']}, status);")

    def collective(self):
        comm = self.pick_comm()
        values = self.values(comm) | {"count": LARGE}
        self.emit(comm.members, self.random.choice(COLLECTIVES + ROOTED + ROOTED[2:3]).format(**values))

    def whole_message(self):
        message = self.new_message()
        self.send(ALL_SENDS, message)
        self.receive(ALL_RECEIVES, message, **self.wildcards(message))

    def shift(self):
        comm = self.pick_comm()
        style, size = self.random.choice(SHIFTS), len(comm.members)
        for index, rank in enumerate(comm.members):
            peers = {"to": (index + 1) % size, "source": (index - 1) % size}
            self.emit([rank], style.format(comm=comm.name, tag=1000, count=LARGE, **peers))

    def swap(self):
        """Both ranks wait in a receive, and no wait shows the sends."""
        comm = self.pick_comm()
        pair = self.random.sample(comm.members, 2)
        messages = [(self.new_message(comm, ends, [LARGE]), self.new_request()) for ends in (pair, pair[::-1])]
        buffered = self.random.random() < 0.4
        for message, request in messages:
            self.send(BUFFERED_SENDS if buffered else STARTED_SENDS, message, **request)
        for message, _ in messages:
            self.receive(ALL_RECEIVES, message, **self.wildcards(message))
        for message, request in [] if buffered else messages:
            self.wait(message.sender, request)

    def early_receive(self, message=None):
        message, request = message or self.new_message(), self.new_request()
        self.receive(STARTED_RECEIVES, message, **request)
        self.halves.append((message, lambda: (self.send(ALL_SENDS, message), self.wait(message.receiver, request))))

    def early_send(self):
        message, request = self.new_message(), self.new_request()
        self.send(STARTED_SENDS, message, **request)
        self.halves.append((message, lambda: (self.receive(ALL_RECEIVES, message), self.wait(message.sender, request))))

    def double_buffer(self):
        """The receiver waits for the first of two like receives, and the sender for it, before the second is sent."""
        message = self.new_message(counts=[LARGE])
        first = self.new_request()
        self.receive(STARTED_RECEIVES, message, **first)
        self.early_receive(message)
        self.send(BUFFERED_SENDS, message)
        self.wait(message.receiver, first)
        answer = self.new_message(message.comm, (message.receiver, message.sender), [1])
        self.send(ALL_SENDS, answer)
        self.receive(ALL_RECEIVES, answer)

    def nap(self):
        self.one_rank(f"usleep({int(self.nap_seconds * self.random.uniform(1, 1.5) * 1e6)});")

    def end_half(self):
        self.halves.pop(self.random.randrange(len(self.halves)))[1]()


def generate_correct(seed, nap=0.3):
    """Some rank sleeps for at least `nap` seconds, once or more."""
    writer = CorrectWriter(seed, nap)
    kinds = [writer.swap, writer.double_buffer, writer.collective, writer.whole_message, writer.nap]
    others = [*kinds, writer.shift, writer.early_receive, writer.early_send]
    kinds += writer.random.choices(others, k=STEPS - len(kinds))
    for kind in writer.random.sample(kinds, len(kinds)):
        kind()
        if writer.halves and writer.random.random() < 0.3:
            writer.end_half()
    while writer.halves:
        writer.end_half()
    last = writer.new_message(counts=[LARGE])  # MPI_Finalize has to deliver it
    writer.send(BUFFERED_SENDS, last)
    writer.receive(ALL_RECEIVES, last, **writer.wildcards(last))
    source = PRELUDE + SETUP + "\n".join(writer.lines) + "\n    return MPI_Finalize();\n}\n"
    return Program(source, writer.size, "none", "", [])


if __name__ == "__main__":
    print(generate_correct(int(sys.argv[1])).source)
