"""The rules of asched. Nothing here does I/O, reads a clock or knows asyncio."""
