"""Writes small MPI programs, each correct but for at most one planted fault, and says what must be found.

A program is a list of steps that every rank takes in the same order, each step a collective or some messages on a
random communicator. That order makes it free of deadlock without relying on buffering.

    python3 test/mpi_generator.py SEED    prints one program
"""

import random
import sys
from dataclasses import dataclass

PRELUDE = """\
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static int rank, in[1 << 16], out[1 << 16], flag, index_;
static MPI_Comm comm[8];
static MPI_Request request[2];
static MPI_Status status[2];

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm[0] = MPI_COMM_WORLD, &rank);
    MPI_Barrier(comm[0]);
    puts("started");
    fflush(stdout);
"""

COLLECTIVES = [
    "MPI_Barrier({comm});",
    "MPI_Allreduce(out, in, {count}, MPI_INT, MPI_SUM, {comm});",
    "MPI_Allgather(out, 4, MPI_INT, in, 4, MPI_INT, {comm});",
    "MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, {comm});",
    "MPI_Iallreduce(out, in, 1, MPI_INT, MPI_MAX, {comm}, request); MPI_Wait(request, status);",
    "MPI_Ibarrier({comm}, request); for (flag = 0; !flag;) MPI_Test(request, &flag, status);",
]
ROOTED = [
    "MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, {root}, {comm});",
    "MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, {root}, {comm});",
    "MPI_Bcast(in, {count}, MPI_INT, {root}, {comm});",
    "MPI_Scatter(out, 3, MPI_INT, in, 3, MPI_INT, {root}, {comm});",
    "MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, {comm});",
]
_MESSAGE = "{count}, MPI_INT, {peer}, {tag}, {comm}"
_RECEIVE = f"MPI_Recv(in, {_MESSAGE}, status);"
RECEIVES = [
    _RECEIVE,
    f"MPI_Irecv(in, {_MESSAGE}, request); MPI_Wait(request, status);",
    f"MPI_Irecv(in, {_MESSAGE}, request); MPI_Waitany(1, request, &index_, status);",
    f"MPI_Irecv(in, {_MESSAGE}, request); for (flag = 0; !flag;) MPI_Testall(1, request, &flag, status);",
    f"MPI_Recv_init(in, {_MESSAGE}, request); MPI_Start(request); MPI_Wait(request, status);"
    " MPI_Request_free(request);",
    "MPI_Probe({peer}, {tag}, {comm}, status); " + _RECEIVE,
    "for (flag = 0; !flag;) MPI_Iprobe({peer}, {tag}, {comm}, &flag, status); " + _RECEIVE,
]
BLOCKING_SENDS = [f"MPI_Ssend(out, {_MESSAGE});", f"MPI_Issend(out, {_MESSAGE}, request); MPI_Wait(request, status);"]
SENDS = [f"MPI_Send(out, {_MESSAGE});", f"MPI_Isend(out, {_MESSAGE}, request); MPI_Wait(request, status);"]
SHIFTS = [
    "MPI_Sendrecv(out, {count}, MPI_INT, {to}, {tag}, in, {count}, MPI_INT, {source}, {tag}, {comm}, status);",
    "MPI_Irecv(in, {count}, MPI_INT, {source}, {tag}, {comm}, request);"
    " MPI_Isend(out, {count}, MPI_INT, {to}, {tag}, {comm}, request + 1); MPI_Waitall(2, request, status);",
]


@dataclass(frozen=True)
class Comm:
    name: str
    members: tuple  # world ranks, in the communicator's order


@dataclass(frozen=True)
class Program:
    source: str
    size: int
    fault: str
    finding: str  # empty for none
    ranks: list


class Writer:
    def __init__(self, seed, most_ranks=5, loops=True):
        self.random = random.Random(seed)
        self.loops = loops
        self.size = self.random.randint(3, most_ranks)
        self.lines = []
        self.tag = 0
        self.comms = [Comm("comm[0]", tuple(range(self.size)))]
        for index in range(1, self.random.randint(1, 4)):
            self.derive_comm(f"comm[{index}]")

    def emit(self, ranks, code):
        condition = " || ".join(f"rank == {rank}" for rank in sorted(ranks))
        self.lines.append(f"    if ({condition}) {{ {code} }}")

    def pick(self, styles):
        return self.random.choice([style for style in styles if self.loops or "!flag" not in style])

    def derive_comm(self, name):
        parent = self.random.choice(self.comms)
        if self.random.random() < 0.3:
            self.emit(parent.members, f"MPI_Comm_dup({parent.name}, &{name});")
            self.comms.append(Comm(name, parent.members))
            return
        members = self.random.sample(parent.members, len(parent.members))
        cut = self.random.randint(2, len(members))
        for colour, part in enumerate((members[:cut], members[cut:])):
            for key, rank in enumerate(part):
                self.emit([rank], f"MPI_Comm_split({parent.name}, {colour}, {key}, &{name});")
            if len(part) > 1:
                self.comms.append(Comm(name, tuple(part)))

    def pick_comm(self, least=2):
        return self.random.choice([comm for comm in self.comms if len(comm.members) >= least])

    def values(self, comm):
        """Returns what the calls of a new step have in common. Some messages are too large to be buffered."""
        self.tag += 2
        count = self.random.choice([1, 10, 1 << 16])
        return {"comm": comm.name, "tag": self.tag, "count": count, "root": self.random.randrange(len(comm.members))}

    def message(self, styles, comm, rank, other, values):
        self.emit([rank], self.pick(styles).format(**{"peer": comm.members.index(other), **values}))

    def step(self):
        comm = self.pick_comm()
        values = self.values(comm)
        kind = self.random.choice(["collective", "message", "shift"])
        if kind == "collective":
            self.emit(comm.members, self.pick(COLLECTIVES + ROOTED).format(**values))
        elif kind == "message":
            sender, receiver = self.random.sample(comm.members, 2)
            wildcard = {"peer": "MPI_ANY_SOURCE"} if self.random.random() < 0.25 else {}
            self.message(SENDS + BLOCKING_SENDS, comm, sender, receiver, values)
            self.message(RECEIVES, comm, receiver, sender, values | wildcard)
        else:
            style, size = self.random.choice(SHIFTS), len(comm.members)
            for index, rank in enumerate(comm.members):
                self.emit([rank], style.format(to=(index + 1) % size, source=(index - 1) % size, **values))

    def steps(self):
        for _ in range(self.random.randint(1, 6)):
            self.step()

    def one_rank(self, *codes):
        rank = self.random.randrange(self.size)
        self.emit([rank], self.random.choice(codes))
        return [rank]

    def none(self):
        return "", []

    def straggle(self):
        return "straggler", self.one_rank("for (volatile int i = 1; i;) ;", "for (;;) sleep(1);")

    def crash(self):
        return "fault", self.one_rank("*(volatile int *)8 = 0;", "MPI_Abort(comm[0], 7);", "raise(SIGABRT);")

    def stop(self):
        return "stopped-rank", self.one_rank("raise(SIGSTOP);")

    def cycle(self):
        comm = self.pick_comm()
        ring = self.random.sample(comm.members, self.random.randint(2, len(comm.members)))
        for rank, other in zip(ring, ring[1:] + ring[:1]):
            self.message(RECEIVES + BLOCKING_SENDS, comm, rank, other, self.values(comm))
        return "deadlock", sorted(ring)

    def leave(self):
        comm = self.pick_comm()
        early, waiter = self.random.sample(comm.members, 2)
        self.emit([early], "return MPI_Finalize();")
        if self.random.random() < 0.5:
            self.emit(comm.members, self.pick(COLLECTIVES).format(**self.values(comm)))
        else:
            self.message(RECEIVES + BLOCKING_SENDS, comm, waiter, early, self.values(comm))
        return "early-finalize", [early]

    def wrong_tag(self):
        """The sender goes on to a collective that the receiver never reaches."""
        comm = self.pick_comm()
        sender, receiver = self.random.sample(comm.members, 2)
        values = self.values(comm) | {"count": 1}
        self.message(SENDS, comm, sender, receiver, values | {"tag": values["tag"] + 1})
        self.message(RECEIVES, comm, receiver, sender, values)
        self.emit(comm.members, self.pick(COLLECTIVES).format(**values))
        return "deadlock", sorted([sender, receiver])

    def mismatch(self):
        comm = self.pick_comm(least=3)
        values = self.values(comm) | {"count": 1}
        odd = self.random.choice([index for index in range(len(comm.members)) if index != values["root"]])
        if self.random.random() < 0.5:
            usual, other = (code.format(**values) for code in self.random.sample(COLLECTIVES[:4], 2))
        else:
            code = self.random.choice(ROOTED[:2])
            usual, other = code.format(**values), code.format(**values | {"root": odd})
        self.emit(set(comm.members) - {comm.members[odd]}, usual)
        self.emit([comm.members[odd]], other)
        self.emit(comm.members, COLLECTIVES[0].format(**values))
        return "collective-mismatch", [comm.members[odd]]


FAULTS = ["none", "straggle", "cycle", "leave", "mismatch", "crash", "stop", "wrong_tag", "straggle", "cycle"]


def generate(seed, faults=FAULTS, loops=True):
    """Consecutive seeds take each of `faults` in turn. Without `loops`, no rank waits by repeating a test."""
    writer = Writer(seed, loops=loops)
    fault = faults[seed % len(faults)]
    writer.steps()
    writer.lines.append(f"    /* planted: {fault} */")
    finding, ranks = getattr(writer, fault)()
    writer.steps()
    source = PRELUDE + "\n".join(writer.lines) + "\n    return MPI_Finalize();\n}\n"
    return Program(source, writer.size, fault, finding, ranks)


if __name__ == "__main__":
    print(generate(int(sys.argv[1])).source)
