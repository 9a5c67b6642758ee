"""The asyncio classes. The blocking ones are thin faces of these."""

from .client import AsyncSandboxClient, AsyncSessionWrapper
from .job import AsyncJob
from .sandbox import AsyncSandbox

__all__ = ["AsyncJob", "AsyncSandbox", "AsyncSandboxClient", "AsyncSessionWrapper"]
