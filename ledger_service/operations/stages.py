"""How far long requests have come, kept where every process of the server can see it."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ledger_service.web import Stage


class SharedStages:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __setitem__(self, progress_id: str, stage: Stage) -> None:
        path = self._path(progress_id)
        with suppress(OSError):  # the work matters more than its progress bar
            self._folder.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".new").write_text(stage.model_dump_json())
            path.with_suffix(".new").replace(path)

    def get(self, progress_id: str) -> Stage | None:
        with suppress(FileNotFoundError):
            return Stage.model_validate_json(self._path(progress_id).read_bytes())
        return None

    def pop(self, progress_id: str, _default: None) -> None:
        self._path(progress_id).unlink(missing_ok=True)

    def _path(self, progress_id: str) -> Path:
        return self._folder / sha256(progress_id.encode()).hexdigest()
