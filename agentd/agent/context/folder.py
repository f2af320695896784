"""The private folder of a conversation and its sub-agents: long results, transcripts and checkpoints."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from agentd.files import replacing

MAX_RESULTS_BYTES = 200 << 20
MAX_CHECKPOINTS = 500

_NAME = r"[0-9a-f]{16}\.(?:txt|md)"


def checkpoints(folder: Path) -> list[Path]:
    """Return the Markdown file of each summary, oldest first."""
    return sorted(folder.glob("checkpoints/*.md"))


class ConversationFolder:
    """A conversation's saved texts. Their names are hashes, so an agent can open only those that it was told of."""

    def __init__(self, path: Path) -> None:
        self._root = path.absolute()
        self.texts = self._root / "texts"

    def save_result(self, text: str) -> Path:
        file = self._save(text, ".txt")
        with suppress(FileNotFoundError):  # Another agent may be doing the same.
            room = MAX_RESULTS_BYTES
            stats = {saved: saved.stat() for saved in self.texts.glob("*.txt")}
            for saved in sorted(stats, key=lambda saved: -stats[saved].st_mtime):
                if (room := room - stats[saved].st_size) < 0 and saved != file:
                    saved.unlink()
        return file

    def save_transcript(self, text: str) -> Path:
        return self._save(text, ".md")

    def save_checkpoint(self, agent: str, text: str) -> Path:
        name = re.sub(r"[^\w-]", "_", agent, flags=re.ASCII)[:60]
        file = self._write(self._root / "checkpoints" / f"{time.time_ns()}-{name}.md", text)
        for old in checkpoints(self._root)[:-MAX_CHECKPOINTS]:
            old.unlink(missing_ok=True)
        return file

    def saved(self, path: object) -> Path | None:
        """Return the file that a path from the model names, if it is one of the saved texts."""
        parent, _, name = str(path).rpartition("/")
        return self.texts / name if parent == str(self.texts) and re.fullmatch(_NAME, name) else None

    def mentioned(self, text: str) -> list[Path]:
        return [self.texts / name for name in re.findall(f"{re.escape(str(self.texts))}/({_NAME})", text)]

    def _save(self, text: str, suffix: str) -> Path:
        return self._write(self.texts / (sha256(text.encode(errors="replace")).hexdigest()[:16] + suffix), text)

    def _write(self, file: Path, text: str) -> Path:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(exist_ok=True)
        with replacing(file, durable=False) as stream:
            stream.write(text.encode(errors="replace"))
        return file
