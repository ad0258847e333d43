"""Sending entries as OpenTelemetry logs. This needs the `otlp` extra."""

import logging
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from ecluse.audit.records import Entry
from ecluse.audit.wording import fields, is_warning, summary
from ecluse.policy.loading.schema import ExportEntry

# The SDK tries again by itself for this long. After that, the caller does.
_TIMEOUT_SECONDS = 5
_SCOPE = InstrumentationScope("ecluse.audit")


class _LastComplaint(logging.Handler):
    """The SDK gives the cause of a failure only to its log, and does so at every attempt."""

    message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


_complaint = _LastComplaint()
logging.getLogger("opentelemetry").addHandler(_complaint)
logging.getLogger("opentelemetry").propagate = False


def send(destination: ExportEntry, entries: Sequence[Entry]) -> None:
    """Not through the SDK's processors, which drop what cannot be sent."""
    endpoint = destination.address
    if endpoint and not urlsplit(endpoint).path.strip("/"):
        endpoint = f"{endpoint.rstrip('/')}/v1/logs"
    exporter = OTLPLogExporter(
        endpoint or None,
        certificate_file=destination.ca_file or None,
        headers=destination.headers,
        timeout=_TIMEOUT_SECONDS,
    )
    try:
        if exporter.export([*map(_log_record, entries)]) is not LogRecordExportResult.SUCCESS:
            raise ConnectionError(_complaint.message or "the receiver did not take the entries")
    finally:
        exporter.shutdown()


def _log_record(entry: Entry) -> ReadableLogRecord:
    severity = SeverityNumber.WARN if is_warning(entry.record) else SeverityNumber.INFO
    record = LogRecord(
        timestamp=round(entry.time * 1e6) * 1000,
        severity_text=severity.name,
        severity_number=severity,
        body=summary(entry.record),
        attributes={f"ecluse.{key}": value for key, value in fields(entry).items()},
        event_name=f"ecluse.{entry.record.event}",
    )
    return ReadableLogRecord(record, _resource(entry.record.host), _SCOPE)


@cache
def _resource(host: str) -> Resource:
    service = {"service.name": "ecluse", "service.version": metadata.version("ecluse")}
    return Resource.create(service | ({"host.name": host} if host else {}))
