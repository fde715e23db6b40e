"""A study's files, which replace an earlier run's as a whole and leave all others alone.

The folder may be the user's own, so it cannot be swapped in one step. The new files are gathered in
a hidden folder, which is then renamed to a fixed name. That is the lock, on any file system. Its
holder removes every old file before it moves in the first new one, so two runs never mix. If it is
killed, the next run finishes the swap from the plan that it left.
"""

import hashlib
import json
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from zernike_gpu.core.study import Study
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.export import frame_columns, write_table
from zernike_gpu.formats.files import check_outputs
from zernike_gpu.formats.records import as_plain, as_record, read_json
from zernike_gpu.reports.study import build, figure_files

_REPORT = "report.html"
_SWAP, _PLAN = ".study.swap", ".plan.json"
_ABANDONED = 15.0  # Seconds after which a swap, which takes a moment, is surely dead.
_OWN_NAME = re.compile(r"(\w+/)?\w[\w+.-]*", re.ASCII)
_TABLES = {
    "classify": "results differences p_values permutations selected accuracy_by_c scores roc "
    "effects surface_pattern table_1 left_out gaps trajectories",
    "stats": "feature_tests surface_tests demographics logistic stats_table_1 stats_left_out "
    "stats_gaps stats_trajectories",
    "validation": "results scores roc calibration table_1 left_out gaps trajectories",
}


@dataclass(frozen=True)
class _Index:
    """What matters here of `classify.json`. Format 1 has no checksums."""

    format_version: int
    files: list[str]
    checksums: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Plan:
    remove: list[str]
    move: list[str]

    def __post_init__(self) -> None:
        if not all(map(_OWN_NAME.fullmatch, self.remove + self.move)):
            raise ValueError("it names files outside the study")


def _safe(text: str) -> str:
    return (
        re.sub(r"[^\w+.-]", "_", text.replace(":", "_vs_"), flags=re.ASCII).strip(".-+")[:80] or "_"
    )


def _distinct(stems: Iterable[str]) -> list[str]:
    """Even where letter case does not count."""
    taken: dict[str, str] = {}
    for stem in stems:
        while stem.lower() in taken:
            stem += "_"
        taken[stem.lower()] = stem
    return list(taken.values())


def file_stems(names: Iterable[str]) -> list[str]:
    """For files about these contrasts or regions."""
    return _distinct(map(_safe, names))


def model_files(models: Iterable[tuple[str, str, str]]) -> dict[tuple[str, str, str], str]:
    """By contrast, feature set and learner. Those of the first learner do not name it."""
    keys, stems = list(models), []
    for contrast, feature_set, learner in keys:
        ending = "" if learner == keys[0][2] else f"__{_safe(learner)}"
        stems.append(f"{_safe(contrast)}__{_safe(feature_set)}{ending}")
    return {key: f"models/{stem}.json" for key, stem in zip(keys, _distinct(stems))}


@dataclass(frozen=True)
class StudyFolder:
    path: Path
    command: str
    inputs: Collection[Path]

    def check(self, further: Iterable[str] = ()) -> None:
        """Refuse, before the work, a folder that cannot be written or has files in the way."""
        tables = [f"{name}.csv" for name in _TABLES[self.command].split()]
        names = [*tables, *figure_files(self.command), *further]
        check_outputs([self.path / name for name in [*names, self._index]], self.inputs)
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        try:
            for folder in {existing, *((self.path / name).parent for name in names)}:
                if folder.exists():
                    TemporaryDirectory(prefix=".", dir=folder).cleanup()
            self._await_other_run()
            self._refuse_foreign([*names, self._report_name()])
        except OSError as error:
            raise SettingsError(
                f"{self.path}: it cannot be written ({error.strerror}); fix its permissions, or "
                "choose another folder with -o"
            ) from None

    def write(self, study: Study, further: Mapping[str, bytes] | None = None) -> None:
        """`further` files are by their path in the folder."""
        page, figures = build(study)
        contents = {_REPORT: page.encode(errors="replace"), **figures, **(further or {})}
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(".partial", ".study.", self.path) as temporary:
                draft = Path(temporary)
                for name, frame in study.tables.items():
                    write_table(draft / f"{name}.csv", ".csv", [frame_columns(frame)])
                for name, content in contents.items():
                    (draft / name).parent.mkdir(exist_ok=True)
                    (draft / name).write_bytes(content)
                names = [*(f"{name}.csv" for name in study.tables), *contents]
                study.report = self.path / self._swap(draft, names, study)
        except OSError as error:
            raise FileError(
                f"{self.path}: it cannot be written ({error.strerror or error}); free some space "
                "or fix the folder's permissions, and run the same command again"
            ) from None

    def _swap(self, draft: Path, names: list[str], study: Study) -> str:
        """Returns the report's name."""
        checksums = {name: _checksum(draft / name) for name in names}
        with self._locked(draft) as swap:
            report = self._report_name()
            (swap / _REPORT).rename(swap / report)
            checksums[report] = checksums.pop(_REPORT)
            self._refuse_foreign(checksums)
            own = self._own_files()
            check_outputs([self.path / name for name in own], self.inputs)
            index = study.about | {"files": list(checksums), "checksums": checksums}
            (swap / self._index).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")
            plan = _Plan(remove=[self._index, *own], move=[*checksums, self._index])
            (swap / ".plan").write_text(json.dumps(as_plain(plan)), encoding="utf-8")
            (swap / ".plan").rename(swap / _PLAN)
            self._finish_swap()
        return report

    @contextmanager
    def _locked(self, draft: Path) -> Iterator[Path]:
        swap = self.path / _SWAP
        while True:
            self._await_other_run()
            draft.touch()
            try:
                draft.rename(swap)
                break
            except OSError:
                if not swap.exists():
                    raise
        try:
            yield swap
        except BaseException:  # Also Ctrl-C, which must not stop it halfway.
            self._finish_swap()
            raise

    def _await_other_run(self) -> None:
        with suppress(FileNotFoundError):
            while abs(time.time() - (self.path / _SWAP).stat().st_mtime) < _ABANDONED:
                time.sleep(0.05)
            self._finish_swap()

    def _finish_swap(self) -> None:
        """From wherever it got to. Without a plan, it has changed nothing, and is given up."""
        swap = self.path / _SWAP
        if (swap / _PLAN).exists():
            plan = as_record(read_json(swap / _PLAN, "a plan"), _Plan, swap / _PLAN, "a plan")
            waiting = [name for name in plan.move if (swap / name).exists()]
            if len(waiting) == len(plan.move):
                for name in plan.remove:
                    (self.path / name).unlink(missing_ok=True)
            for name in waiting:
                (self.path / name).parent.mkdir(exist_ok=True)
                shutil.move(swap / name, self.path / name)
        # Out of the way first, so that the next run cannot take the lock while it is being emptied.
        with TemporaryDirectory(".partial", ".study.", self.path) as rubbish:
            if swap.exists():
                swap.rename(Path(rubbish, "swap"))

    @property
    def _index(self) -> str:
        return f"{self.command}.json"

    def _own_files(self) -> list[str]:
        """Those that this command's last run wrote, and that nobody has changed since."""
        path, kind = self.path / self._index, "a study's index"
        if not path.exists():
            return []
        try:
            index = as_record(read_json(path, kind), _Index, path, kind)
        except FileError:
            raise self._in_the_way(self._index) from None
        return [
            name
            for name in index.files
            if _OWN_NAME.fullmatch(name)
            and (self.path / name).is_file()
            and (not index.checksums or index.checksums.get(name) == _checksum(self.path / name))
        ]

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        own = set(self._own_files())
        for name in names:
            path = self.path / name
            if name not in own and (path.exists() or path.is_symlink()):
                raise self._in_the_way(name)

    def _in_the_way(self, name: str) -> SettingsError:
        return SettingsError(
            f"{self.path / name} would be replaced, and is not as an earlier run of this command "
            "wrote it; move it, or choose another folder with -o"
        )

    def _report_name(self) -> str:
        """The usual one, unless that is the other command's or the user's."""
        if (self.path / _REPORT).exists() and _REPORT not in self._own_files():
            return f"{self.command}_{_REPORT}"
        return _REPORT


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
