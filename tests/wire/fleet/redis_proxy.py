"""Stands between the hosts and Redis on port 6390, as a load balancer or a long network path would.

The file named on the command line holds a port and a delay in seconds. A new connection goes to that port, and each
answer is held back for that long.
"""
import asyncio
import pathlib
import sys


def settings():
    port, delay = pathlib.Path(sys.argv[1]).read_text().split()
    return int(port), float(delay)


async def copy(reader, writer, is_answer):
    try:
        while data := await reader.read(65536):
            if is_answer:
                await asyncio.sleep(settings()[1])
            writer.write(data)
    finally:
        writer.close()


async def relay(host_reader, host_writer):
    redis_reader, redis_writer = await asyncio.open_connection("127.0.0.1", settings()[0])
    await asyncio.gather(copy(host_reader, redis_writer, False), copy(redis_reader, host_writer, True),
                         return_exceptions=True)


async def main():
    server = await asyncio.start_server(relay, "0.0.0.0", 6390)
    await server.serve_forever()


asyncio.run(main())
