"""The store for one machine.

Transactions run on the event loop: in a thread, every row would have to win the GIL back from
it. They only touch the page cache. Whatever waits for the disk (syncs, checkpoints, reports)
runs in a thread, and a taken write lock is polled, so a hold never waits for a sync.
"""

import asyncio
import fcntl
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import orjson

from policies.ledger import schema
from policies.ledger.errors import LedgerUnavailable
from policies.ledger.sidecar import Sidecar
from policies.ledger.store import Reader, Row, Session

LOCK_SECONDS = 5
OPEN_SECONDS = 60
# A commit changes a little in each of several pages, and logs them whole.
PAGE_BYTES = 2048
LOG_BYTES = 8 << 20
CHECKPOINT_PAUSE = 0.1
MAX_READERS = 4

DIALECT = schema.Dialect(
    {"serial": "INTEGER PRIMARY KEY", "text": "TEXT", "blob": "BLOB", "keyed": "WITHOUT ROWID"},
    tuple(
        f"CREATE TRIGGER {{table}}_no_{verb} BEFORE {verb} ON {{table}} "
        "BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
        for verb in ("update", "delete")
    ),
)

_sync_file = getattr(os, "fdatasync", os.fsync)


class SqliteStore:
    skew = 0

    def __init__(self, path: Path, thread: Sidecar) -> None:
        """Blocks. Use `open`."""
        self.path = path
        self._thread = thread
        self._background = _prepare(path)
        self._session = _Session(_connect(path, 0))
        # SQLite takes no lock on its log file, so Guard's processes use it to take turns.
        self._log = os.open(f"{path}-wal", os.O_RDWR)
        self._turn = asyncio.Lock()
        self._readers = asyncio.Semaphore(MAX_READERS)
        self._next_checkpoint = 0.0

    @classmethod
    async def open(cls, path: Path) -> "SqliteStore":
        thread = Sidecar("ledger-sync")
        try:
            with _reporting_faults():
                return await thread.run(lambda: cls(path, thread))
        except BaseException:
            thread.finish(lambda: None)
            raise

    async def fetch(self, sql: str, *values: object) -> Sequence[Row]:
        with _reporting_faults():
            return await self._session.fetch(sql, *values)

    @asynccontextmanager
    async def writing(self, *, durable: bool = False) -> AsyncIterator[Session]:
        connection = self._session.connection
        async with self._turn:
            try:
                if not self._begin():
                    await self._wait_to_begin()
                yield self._session
                connection.execute("COMMIT")
            except (sqlite3.Error, OSError) as error:
                if not _is_fault(error):
                    raise
                # On a full disk, a checkpoint lets the log start again in the space it has.
                self._checkpoint_soon()
                raise LedgerUnavailable(str(error)) from error
            finally:
                try:
                    connection.rollback()
                finally:
                    fcntl.flock(self._log, fcntl.LOCK_UN)
        if os.lseek(self._log, 0, os.SEEK_END) > LOG_BYTES:
            self._checkpoint_soon()

    def sync(self) -> asyncio.Future[None]:
        return self._thread.run(self._sync_log)

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Reader]:
        async with self._readers:
            snapshot = _Snapshot(self.path)
            try:
                with _reporting_faults():
                    yield snapshot
            finally:
                await snapshot.close()

    async def horizon(self) -> int:
        return int((await self.fetch("SELECT COALESCE(MAX(seq), 0) FROM entries"))[0][0])

    async def backup(self, target: Path) -> None:
        async with self.reading() as snapshot:
            await snapshot.fetch("VACUUM INTO ?", str(target))

    async def close(self) -> None:
        await self._thread.finish(self._close)

    def _begin(self) -> bool:
        try:
            fcntl.flock(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._session.connection.execute("BEGIN IMMEDIATE")
        except BlockingIOError:
            return False
        except sqlite3.OperationalError as error:
            fcntl.flock(self._log, fcntl.LOCK_UN)
            if not _is_busy(error):
                raise
            return False
        return True

    async def _wait_to_begin(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.001)
            if self._begin():
                return
        raise LedgerUnavailable("another process keeps the database locked")

    def _sync_log(self) -> None:
        try:
            _sync_file(self._log)
        except OSError as error:
            # The kernel may now count the lost pages as written: copy them while it has them.
            self._checkpoint()
            raise LedgerUnavailable(str(error)) from error

    def _checkpoint_soon(self) -> None:
        if time.monotonic() >= self._next_checkpoint:
            self._next_checkpoint = time.monotonic() + CHECKPOINT_PAUSE
            self._thread.run(self._checkpoint)

    def _checkpoint(self) -> None:
        # If this fails the log grows, and the next commit asks again.
        with suppress(sqlite3.Error, OSError), open(f"{self.path}-wal", "rb") as log:
            for _ in range(100):
                with suppress(BlockingIOError):
                    fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._background.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                    _restart_log(self._background)
                    return
                time.sleep(0.0005)

    def _close(self) -> None:
        self._session.connection.close()
        self._background.close()
        os.close(self._log)


class _Session:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    async def fetch(self, sql: str, *values: object) -> Sequence[Row]:
        return _fetch(self.connection, sql, values)

    async def many(self, sql: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(sql, rows)

    async def lock(self, table: str, columns: str, keys: list[str]) -> Sequence[Row]:
        select, _ = _by_key(table, columns)
        return self.connection.execute(select, (orjson.dumps(keys).decode(),)).fetchall()

    async def take(self, table: str, columns: str, keys: list[str]) -> Sequence[Row]:
        rows = await self.lock(table, columns, keys)
        self.connection.executemany(_by_key(table, columns)[1], [row[:1] for row in rows])
        return rows


class _Snapshot:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = Sidecar("ledger-report")
        self._connection: sqlite3.Connection | None = None

    async def fetch(self, sql: str, *values: object) -> Sequence[Row]:
        return await self._thread.run(lambda: self._fetch(sql, values))

    async def close(self) -> None:
        if self._connection:
            self._connection.interrupt()
        await self._thread.finish(self._close)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()

    def _fetch(self, sql: str, values: Sequence[object]) -> Sequence[Row]:
        if not self._connection:
            self._connection = _connect(self._path, LOCK_SECONDS)
            if not sql.startswith("VACUUM"):  # which takes its own snapshot
                self._connection.execute("BEGIN")
        return _fetch(self._connection, sql, values)


def _fetch(connection: sqlite3.Connection, sql: str, values: Sequence[object]) -> list[Row]:
    values = [orjson.dumps(v).decode() if type(v) is list else v for v in values]
    return connection.execute(_translate(sql), values).fetchall()


@cache
def _by_key(table: str, columns: str) -> tuple[str, str]:
    # IN and RETURNING each build a temporary table, which costs more than the rest together.
    names = [f"{table}.{name}" for name in columns.split(", ")]
    return (
        f"SELECT {', '.join(names)} FROM json_each(?) CROSS JOIN {table} ON {names[0]} = value",
        f"DELETE FROM {table} WHERE {names[0]} = ?",
    )


@lru_cache(maxsize=256)
def _translate(sql: str) -> str:
    # A transaction has the whole database to itself, so rows need no lock.
    return sql.replace("IN ?", "IN (SELECT value FROM json_each(?))").replace(" FOR UPDATE", "")


def _connect(path: Path, wait_seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(path, OPEN_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = 0;"
            f"PRAGMA journal_size_limit = {LOG_BYTES}; PRAGMA busy_timeout = {wait_seconds * 1000}"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def _prepare(path: Path) -> sqlite3.Connection:
    """Create or upgrade the database. The connection keeps its log file in being."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Private, since it holds the sealing key.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    with closing(_connect(path, OPEN_SECONDS)) as connection:
        connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        _use_log(connection)
        connection.execute("BEGIN IMMEDIATE")
        connection.execute(schema.CREATE_VERSIONS)
        [(version,)] = connection.execute(schema.READ_VERSION)
        for statement in schema.upgrade(version, DIALECT):
            connection.execute(statement)
        connection.execute("COMMIT")
        with suppress(sqlite3.OperationalError):  # a full disk can still be read
            _restart_log(connection)
        background = _connect(path, 0.05)
        background.execute(schema.READ_VERSION).fetchall()
    return background


def _use_log(connection: sqlite3.Connection) -> None:
    # The switch ignores the busy timeout when processes start together.
    deadline = time.monotonic() + OPEN_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _restart_log(connection: sqlite3.Connection) -> None:
    """The first write to an emptied log syncs its header, so it must not be the loop's."""
    connection.execute("UPDATE counters SET value = value + 1 WHERE name = 'probes'")


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


def _is_fault(error: Exception) -> bool:
    """True if the database is at fault, not the statement."""
    return type(error) is sqlite3.DatabaseError or isinstance(
        error, sqlite3.OperationalError | OSError
    )


@contextmanager
def _reporting_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _is_fault(error):
            raise LedgerUnavailable(str(error)) from error
        raise
