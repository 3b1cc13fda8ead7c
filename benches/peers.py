"""The Python peers: `peers.py aiohttp|scrapy LIST IN_FLIGHT` writes each page to a file in the current folder."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any


def keep(url: str, body: bytes) -> None:
    Path(url.rpartition("/")[2]).write_bytes(body)


def with_aiohttp(urls: list[str], in_flight: int) -> None:
    import aiohttp
    import uvloop

    left = iter(urls)

    async def work(session: aiohttp.ClientSession) -> None:
        for url in left:
            async with session.get(url) as response:
                if response.ok:
                    keep(url, await response.read())

    async def main() -> None:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(work(session) for _ in range(in_flight)))

    uvloop.run(main())


def with_scrapy(urls: list[str], in_flight: int) -> None:
    import scrapy
    from scrapy.crawler import CrawlerProcess

    class Pages(scrapy.Spider):
        name = "pages"

        async def start(self) -> AsyncIterator[Any]:
            for url in urls:
                yield scrapy.Request(url)

        def parse(self, response: Any, **_: Any) -> None:
            keep(response.url, response.body)

    process = CrawlerProcess(
        {
            "CONCURRENT_REQUESTS": in_flight,
            "CONCURRENT_REQUESTS_PER_DOMAIN": in_flight,
            "LOG_ENABLED": False,
            "TELNETCONSOLE_ENABLED": False,
        }
    )
    process.crawl(Pages)
    process.start()


if __name__ == "__main__":
    peer, list_path, most = sys.argv[1:]
    {"aiohttp": with_aiohttp, "scrapy": with_scrapy}[peer](Path(list_path).read_text().split(), int(most))
