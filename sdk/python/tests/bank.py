"""A real MCP server on a free port, from whichever major version of the MCP SDK the environment has."""

import socket
import threading

import mcp.server
import uvicorn
from mcp import types

from harness import PATIENCE, eventually

if hasattr(mcp.server, "MCPServer"):
    from mcp.server.mcpserver.exceptions import ToolError

    Server = mcp.server.MCPServer
else:
    from mcp.server.fastmcp.exceptions import ToolError

    Server = mcp.server.FastMCP


class Bank:
    """Its `pay` adds to `paid`, and then fails as `fault` says: with "isError" or a "protocol error"."""

    def __init__(self):
        self.paid, self.fault = [], None

    def __enter__(self):
        server = Server("bank")

        @server.tool()
        def pay(order: int, cents: int = 100) -> str:
            """Pays an order."""
            self.paid.append(order)
            if self.fault == "protocol error" and hasattr(mcp, "MCPError"):
                raise mcp.MCPError(types.INTERNAL_ERROR, "The receipt could not be printed.")
            if self.fault:
                raise OSError("The receipt could not be printed.")
            return "Paid."

        @server.tool()
        def balance() -> str:
            """Says what is left."""
            raise ToolError("The books are closed.")

        if not hasattr(mcp, "MCPError"):
            self._allow_protocol_errors(server._mcp_server.request_handlers)

        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self.sse_url = self.url.replace("/mcp", "/sse")
        app = server.streamable_http_app()
        app.routes.extend(server.sse_app().routes)
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._http.started)
        return self

    def __exit__(self, *_):
        self._http.should_exit = True
        self._thread.join(PATIENCE)

    def _allow_protocol_errors(self, handlers):
        """The first major version turns whatever a tool raises into isError."""
        call_tool = handlers[types.CallToolRequest]

        async def answer(request):
            result = await call_tool(request)
            if self.fault == "protocol error":
                raise OSError("The answer could not be written.")
            return result

        handlers[types.CallToolRequest] = answer
