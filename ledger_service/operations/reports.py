"""What the doctor answers."""

from typing import Literal

from pydantic import BaseModel

State = Literal["ok", "warning", "fault"]


class Finding(BaseModel):
    """A fault needs mending now, and a warning before it becomes one."""

    check: str
    state: State
    details: list[str] = []
    remedy: str | None = None


class Examination(BaseModel):
    is_healthy: bool
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> "Examination":
        return cls(is_healthy=all(each.state != "fault" for each in findings), findings=findings)
