"""Messages that name their schema in a registry: Avro, Protobuf and JSON Schema. Each becomes JSON."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from typing import Any

import fastavro
import httpx
import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from anabranch.errors import InputError
from anabranch_connectors.ingest.flat_avro import BatchReader, batch_reader
from anabranch_connectors.records.pieces import Piece

_HEADER = 5  # a zero, and the schema's id
_Reader = Callable[[bytes], bytes]
_to_json = msgspec.json.Encoder().encode


class SchemaRegistry:
    """`url` may hold a user and a password, so no message repeats it."""

    def __init__(self, url: str) -> None:
        try:
            self._client = SchemaRegistryClient({"url": url, "timeout": 10, "max.retries": 0})
        except (ValueError, TypeError):
            raise InputError("The schema registry's URL must start with http:// or https://.") from None
        self._readers: dict[bytes, _Reader | str] = {}
        self._batch_readers: dict[bytes, BatchReader | None] = {}

    def at_once(self, messages: Sequence[Any]) -> Piece | None:
        """A row for each message, where a schema that `as_json` has met allows that."""
        read = self._batch_readers.get(messages[0][:_HEADER]) if messages and messages[0] else None
        return read(messages) if read else None

    def as_json(self, message: bytes) -> bytes:
        """Raises `InputError` for a bad message, and `ConnectionError` if it must be tried again."""
        if len(message) < _HEADER or message[0]:
            raise InputError("it does not start with a schema's id, as a schema registry's messages do.")
        reader = self._readers.get(header := message[:_HEADER])
        if reader is None:
            reader = self._readers[header] = self._reader(int.from_bytes(header))
        if isinstance(reader, str):
            raise InputError(reader)
        try:
            return reader(message[_HEADER:])
        except Exception as error:  # the decoders let through whatever a bad length raises
            cause = str(error).partition(" from <")[0][:200] or type(error).__name__
            raise InputError(f"it does not fit its schema, {int.from_bytes(header)} ({cause}).") from None

    def _reader(self, number: int) -> _Reader | str:
        """Or why the schema's messages can never be read."""
        try:
            schema = self._client.get_schema(number, fmt="serialized")
            if schema.schema_type == "PROTOBUF":
                return self._protobuf(schema)
            return bytes if schema.schema_type == "JSON" else self._avro(schema, number)
        except SchemaRegistryError as error:
            # Any other 404 is from a wrong URL, which must not cost the topic's messages.
            if error.error_code == 40403:
                return f"the registry has no schema {number}."
            raise ConnectionError(
                f"The schema registry answered with status {error.http_status_code}."
            ) from None
        except (httpx.HTTPError, json.JSONDecodeError) as error:
            raise ConnectionError(f"The schema registry does not answer ({type(error).__name__}).") from None
        except (fastavro.schema.SchemaParseException, ValueError, TypeError, KeyError) as error:
            return f"its schema, {number}, cannot be used ({str(error)[:200]})."

    def _with_references(self, schema: Any, name: str, found: dict[str, str]) -> dict[str, str]:
        """Each schema's text by its name, after those that it refers to."""
        for reference in schema.references or ():
            if reference.name not in found:
                other = self._client.get_version(reference.subject, reference.version, True, "serialized")
                self._with_references(other.schema, reference.name, found)
        found[name] = schema.schema_str
        return found

    def _avro(self, schema: Any, number: int) -> _Reader:
        named: dict[str, Any] = {}
        for text in self._with_references(schema, "", {}).values():
            parsed = fastavro.parse_schema(json.loads(text), named)
        header = number.to_bytes(_HEADER)
        self._batch_readers[header] = batch_reader(parsed, header)
        return lambda data: _to_json(fastavro.schemaless_reader(io.BytesIO(data), parsed, None))

    def _protobuf(self, schema: Any) -> _Reader:
        from confluent_kafka.schema_registry.common.protobuf import _init_pool
        from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

        pool = descriptor_pool.DescriptorPool()
        _init_pool(pool)  # with the types that every registry takes for granted
        for name, text in self._with_references(schema, "main.proto", {}).items():
            if not name.startswith(("google/protobuf/", "google/type/", "confluent/")):
                file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
                file.name = name
                pool.Add(file)

        def read(data: bytes) -> bytes:
            # First comes the place of the message's type in its file, as Avro would write the numbers.
            rest = io.BytesIO(data)
            depth: Any = fastavro.schemaless_reader(rest, "int", None)
            places: Any = [fastavro.schemaless_reader(rest, "int", None) for _ in range(depth)] or [0]
            kind = file.message_type[places[0]]
            path = [file.package, kind.name]
            for place in places[1:]:
                path.append((kind := kind.nested_type[place]).name)
            message = message_factory.GetMessageClass(
                pool.FindMessageTypeByName(".".join(filter(None, path)))
            )
            # Protobuf leaves out a field that is 0, which is a value and no gap.
            fields = json_format.MessageToDict(
                message.FromString(rest.read()),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
            )
            return _to_json(fields)

        return read
