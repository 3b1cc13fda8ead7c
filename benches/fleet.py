#!/usr/bin/env python3
"""Measures a fleet on a throwaway PostgreSQL cluster, and prints the table in docs/fleet.md.

Workers, database and web server all run on this machine. It fails unless each URL is requested once.
"""

import argparse
import asyncio
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

NOBODY = 65534
PAGE = b"<!doctype html><title>Lamp</title>" + b"<p>A lamp for any desk.</p>" * 150
REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%s" % (len(PAGE), PAGE)


@dataclass(frozen=True)
class Cluster:
    """A server that listens only on a socket in its own folder."""

    folder: Path

    def run(self, program: str, *arguments: str) -> str:
        # Debian keeps the server's programs off the PATH, and PostgreSQL refuses root.
        path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=Path(program))
        user = NOBODY if os.geteuid() == 0 else None
        return subprocess.check_output([path, *arguments], cwd=self.folder, user=user, text=True)

    def url(self, database: str) -> str:
        return f"postgres:///{database}?host={self.folder}&user=bench"

    def query(self, sql: str) -> str:
        return self.run("psql", "-XqAt", "-d", self.url("postgres"), "-c", sql).strip()


@contextmanager
def throwaway_cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="forbear-bench-") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, NOBODY)
        cluster = Cluster(Path(folder))
        cluster.run("initdb", "-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-k {folder} -c listen_addresses= -c shared_preload_libraries=pg_stat_statements"
        cluster.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")
        try:
            cluster.query("CREATE EXTENSION pg_stat_statements")
            yield cluster
        finally:
            cluster.run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


async def serve(visits: Counter[bytes]) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                visits[(await reader.readuntil(b"\r\n\r\n")).split()[1]] += 1
                writer.write(REPLY)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    return await asyncio.start_server(answer, "127.0.0.1", 0)


async def work(binary: Path, job: str, urls: str) -> None:
    """Runs one worker to its end, in a home of its own."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "urls.txt").write_text(urls)
        flags = ["--job", job, "--robots", "off", "--concurrency", "64"]
        worker = await asyncio.create_subprocess_exec(
            binary, "run", "urls.txt", *flags, cwd=home, env={"HOME": home}, stderr=subprocess.PIPE
        )
        _, said = await worker.communicate()
        if worker.returncode != 0:
            raise RuntimeError(f"a worker exited {worker.returncode}:\n{said.decode()}")


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def measure(cluster: Cluster, binary: Path, workers: int, items: int) -> str:
    """Returns a row of the table."""
    database = f"fleet{workers}"
    cluster.query(f"CREATE DATABASE {database}")
    cluster.query("SELECT pg_stat_statements_reset()")
    visits: Counter[bytes] = Counter()
    async with await serve(visits) as server:
        port = server.sockets[0].getsockname()[1]
        urls = "".join(f"http://127.0.0.1:{port}/{number}\n" for number in range(items))
        began, cpu_before = time.monotonic(), children_cpu_seconds()
        await asyncio.gather(*(work(binary, cluster.url(database), urls) for _ in range(workers)))
        seconds, cpu = time.monotonic() - began, children_cpu_seconds() - cpu_before
    if len(visits) != items or visits.total() != items:
        raise RuntimeError(f"{visits.total()} requests for {len(visits)} of {items} URLs")

    totals = cluster.query("SELECT sum(calls), sum(total_exec_time) FROM pg_stat_statements")
    statements, database_ms = (float(total) / items for total in totals.split("|"))
    cells = f"{items / seconds:.0f} | {statements:.1f} | {database_ms:.2f} | {cpu * 1000 / items:.2f}"
    return f"| {workers} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/forbear"))
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4, 8])
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    if not binary.is_file():
        parser.error(f"there is no {binary}; run `cargo build --release`, or give --binary")

    print("| Workers | Items a second | Statements an item | ms in statements, an item | Workers' CPU ms an item |")
    print("|---|---|---|---|---|")
    with throwaway_cluster() as cluster:
        for workers in arguments.workers:
            print(asyncio.run(measure(cluster, binary, workers, arguments.items)), flush=True)


if __name__ == "__main__":
    main()
