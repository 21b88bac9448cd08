"""Kusto's errors, and the body that carries one."""

from typing import Any


class KustoError(Exception):
    def __init__(self, message: str, code: str = "BadRequest", status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status

    def body(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": str(self)}}
