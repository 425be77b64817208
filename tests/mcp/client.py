"""Calls the tools that the test names on standard input, with the official Python client. See doc.go."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

import mcp
from mcp.client.streamable_http import streamable_http_client

major, url, key = sys.argv[1:]
headers = {"Authorization": f"Bearer {key}"}


def say(**value):
    print(json.dumps(value, default=lambda model: model.model_dump(mode="json", by_alias=True)), flush=True)


@asynccontextmanager
async def version_1():
    import httpx

    async with (
        httpx.AsyncClient(headers=headers) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        mcp.ClientSession(read, write) as session,
    ):
        yield session, (await session.initialize()).protocolVersion


@asynccontextmanager
async def version_2():
    import httpx2

    async with (
        httpx2.AsyncClient(headers=headers) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client, client.protocol_version


async def on_progress(progress, total, message):
    say(progress=message)


async def main():
    async with version_1() if major == "1" else version_2() as (client, revision):
        say(revision=revision, tools=(await client.list_tools()).tools)
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            timeout = timedelta(seconds=call["timeout"]) if major == "1" else call["timeout"]
            try:
                say(result=await client.call_tool(call["tool"], call["args"], timeout, on_progress))
            except Exception as error:
                say(raised=repr(error))


asyncio.run(main())
