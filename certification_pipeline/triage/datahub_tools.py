"""A few read-only tools of DataHub's MCP server."""

import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from certification_pipeline.report.triage import Evidence
from certification_pipeline.triage.briefing import safe

if TYPE_CHECKING:
    from mcp import ClientSession

# Not `get_dataset_queries`: recorded queries hold users' values.
ALLOWED = ("get_entities", "get_lineage", "list_schema_fields")
MAX_RESULT_CHARACTERS = 8000

_REACHES_DATAHUB = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|(REQUESTS|CURL)_CA_BUNDLE|SSL_CERT_(FILE|DIR)"
    r"|DATAHUB_(GMS_TOKEN|AUTH_\w+|SYSTEM_CLIENT_\w+|CLIENT_(CERT|KEY)_PATH)",
    re.IGNORECASE,
)
_READ_ONLY = {
    "TOOLS_IS_MUTATION_ENABLED": "false",
    "SAVE_DOCUMENT_TOOL_ENABLED": "false",
    "DATAHUB_MCP_DOCUMENT_TOOLS_DISABLED": "true",
    "DATAHUB_MCP_DISABLE_DEFAULT_VIEW": "true",
    "DATAHUB_TELEMETRY_ENABLED": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}


@dataclass
class Tools:
    session: "ClientSession | None" = None
    offered: list[dict[str, Any]] = field(default_factory=list)
    seen: list[Evidence] = field(default_factory=list)

    async def call(self, name: str, arguments: Any) -> dict[str, Any]:
        """The body of a `tool_result`."""
        if not self.session or name not in (tool["name"] for tool in self.offered):
            return {"content": "There is no such tool.", "is_error": True}
        try:
            result = await self.session.call_tool(name, arguments)
        except Exception:  # the agent can go on without it
            return {"content": "DataHub did not answer.", "is_error": True}
        text = "\n".join(part.text for part in result.content if part.type == "text")
        text = safe(text, MAX_RESULT_CHARACTERS) or "Nothing."
        self.seen.append(Evidence(source="log", ref=f"DataHub {name}", excerpt=text))
        return {"content": text, "is_error": result.isError}


@asynccontextmanager
async def open_tools(datahub_url: str | None) -> AsyncIterator[Tools]:
    """It offers none without a DataHub server or the `mcp` extra, or if MCP does not start."""
    tools = Tools()
    async with AsyncExitStack() as stack:
        if datahub_url and find_spec("mcp_server_datahub"):
            with suppress(Exception):
                tools = await _start(datahub_url, stack)
        yield tools


def server_environment(url: str) -> dict[str, str]:
    """The MCP client adds only such variables as PATH and HOME."""
    inherited = {k: v for k, v in os.environ.items() if _REACHES_DATAHUB.fullmatch(k)}
    return inherited | {"DATAHUB_GMS_URL": url} | _READ_ONLY


async def _start(url: str, stack: AsyncExitStack) -> Tools:
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "mcp_server_datahub"],
        env=server_environment(url),
    )
    with Path(os.devnull).open("w") as silence:
        streams = await stack.enter_async_context(stdio_client(server, silence))
    session = await stack.enter_async_context(ClientSession(*streams))
    await session.initialize()
    offered = [
        {"name": tool.name, "description": tool.description or "", "input_schema": tool.inputSchema}
        for tool in (await session.list_tools()).tools
        if tool.name in ALLOWED
    ]
    return Tools(session, offered)
