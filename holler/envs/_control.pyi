from typing import Any, Self

from typing_extensions import disjoint_base

from holler.envs._native import Task

@disjoint_base
class ControlTask(Task):
    def __new__(cls, kind: str, fields: dict[str, Any]) -> Self: ...
    def configure(self, fields: dict[str, Any]) -> None: ...
