"""Commands that go on in the background, and `.show operations`."""

from collections.abc import Iterator
from datetime import timedelta

from deployer.local.kusto.commands import Call, command
from deployer.local.kusto.host import SlowWork
from deployer.local.kusto.model import Operation, Row
from deployer.local.kusto.reader import split
from deployer.local.kusto.results import Result, columns, row
from deployer.local.kusto.scalars import moment_of, span, stamp

_OPERATIONS = columns(
    "OperationId:guid Operation NodeId StartedOn:datetime LastUpdatedOn:datetime Duration:timespan "
    "State Status RootActivityId:guid ShouldRetry:bool Database Principal User AdminEpochStartTime:datetime "
    "VirtualCluster"
)


def begin(call: Call, kind: str, work: SlowWork | None = None) -> Operation:
    """Records the command's operation, which is in progress for as long as `work` takes."""
    now = call.request.now
    due = now + timedelta(seconds=call.request.host.seconds_for(work) if work else 0)
    operation = Operation(id=call.operation_id, kind=kind, started=stamp(now), due=stamp(due))
    return call.db.operations.setdefault(operation.id, operation)


def begun(operation: Operation) -> Result:
    return Result(columns("OperationId:guid"), [[operation.id]])


def defer(call: Call, kind: str) -> Result:
    """Leaves an ingestion to be run when its operation is due."""
    call.db.deferred[call.operation_id] = call.reader.text
    return begun(begin(call, kind, "ingest"))


def _history(operation: Operation, database: str, now: str) -> Iterator[Row]:
    states = [("InProgress", "", operation.started)]
    if operation.due <= now:
        states.append((operation.state, operation.status, operation.due))
    for state, status, updated in states:
        yield row(
            _OPERATIONS,
            OperationId=operation.id,
            Operation=operation.kind,
            StartedOn=operation.started,
            LastUpdatedOn=updated,
            Duration=span(moment_of(updated) - moment_of(operation.started)),
            State=state,
            Status=status,
            ShouldRetry=False,
            Database=database,
        )


@command("show operations")
def _show(call: Call) -> Result:
    """Without ids it is a log, with a row for every state that each operation has been in."""
    reader, now, databases = call.reader, stamp(call.request.now), call.request.databases.values()
    if reader.done or reader.peek() in ("|", ";"):
        log = [_history(operation, db.name, now) for db in databases for operation in db.operations.values()]
        return Result(_OPERATIONS, [state for history in log for state in history])
    start = reader.token.start
    while not reader.done and reader.peek() not in ("|", ";"):
        reader.advance()
    named = split(reader.text[start : reader.consumed].strip("()"), ",")
    ids = [text.removeprefix("guid(").strip("'\")").lower() for text in named]
    found = [(db.operations[key], db.name) for key in ids for db in databases if key in db.operations]
    return Result(_OPERATIONS, [list(_history(operation, name, now))[-1] for operation, name in found])
