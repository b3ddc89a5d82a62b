"""The engine in dataframe.h, for pyarrow. $DATAFRAME_LIBRARY names the library, if it is not in build/."""

import ctypes
import enum
import functools
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

BUILT_LIBRARY = Path(__file__).resolve().parents[2] / "build/examples/dataframe/libdataframe.so"
SIGNATURES: dict[str, list[Any]] = {
    "df_error": [c_char_p],
    "df_table_create": [c_void_p, c_int, c_void_p, c_void_p],
    "df_table_destroy": [None, c_void_p],
    "df_engine_create": [c_void_p, c_int, c_int],
    "df_engine_destroy": [None, c_void_p],
    "df_query_create": [c_void_p, c_void_p, c_void_p, c_char_p],
    "df_query_destroy": [None, c_void_p],
    "df_query_start": [None, c_void_p, c_int],
    "df_query_wait": [c_bool, c_void_p, POINTER(c_int)],
    "df_query_fetch": [c_bool, c_void_p, c_void_p, c_void_p],
}
ArrowStruct = ctypes.c_int64 * 10  # room for an ArrowSchema or an ArrowArray
T = TypeVar("T")
Self = TypeVar("Self", bound="Handle")


class Error(Exception):
    pass


class Kernel(enum.IntEnum):
    WHICHEVER_IS_READY = 0
    GENERIC = 1
    FUSED = 2


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(os.environ.get("DATAFRAME_LIBRARY", str(BUILT_LIBRARY)))
    except OSError as error:
        raise Error(f"the engine must be built, and needs NVIDIA's driver: {error}") from None
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


def checked(result: T) -> T:
    if not result:
        raise Error(library().df_error().decode(errors="replace"))
    return result


class Handle:
    """Use in a `with` block. Close queries before their engine and their table."""

    def __init__(self, address: int, destroy: Any) -> None:
        self._address: int | None = checked(address)
        self._destroy = destroy

    @property
    def address(self) -> int:
        if self._address is None:
            raise Error(f"the {type(self).__name__.lower()} is closed")
        return self._address

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._destroy(self._address)
        self._address = None


class Table(Handle):
    def __init__(self, batch: pa.RecordBatch | pa.StructArray, device: int = 0) -> None:
        if not isinstance(batch, (pa.RecordBatch, pa.StructArray)):
            raise Error(f"expected a pyarrow RecordBatch or StructArray, not {type(batch).__name__}")
        schema, array = ArrowStruct(), ArrowStruct()
        batch._export_to_c(ctypes.addressof(array), ctypes.addressof(schema))
        try:
            super().__init__(library().df_table_create(device, schema, array), library().df_table_destroy)
        finally:
            pa.Array._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))  # which releases both


class Engine(Handle):
    def __init__(self, threads: int = 4, device: int = 0) -> None:
        super().__init__(library().df_engine_create(device, threads), library().df_engine_destroy)


class Query(Handle):
    def __init__(self, engine: Engine, table: Table, text: str) -> None:
        if "\0" in text:
            raise Error("the query holds a NUL character")
        address = library().df_query_create(engine.address, table.address, text.encode())
        super().__init__(address, library().df_query_destroy)

    def start(self, kernel: Kernel = Kernel.WHICHEVER_IS_READY) -> "Query":
        library().df_query_start(self.address, kernel)
        return self

    def wait(self) -> Kernel:
        """Returns the kernel that answered."""
        ran = c_int()
        checked(library().df_query_wait(self.address, byref(ran)))
        return Kernel(ran.value)

    def fetch(self) -> pa.Array:
        schema, array = ArrowStruct(), ArrowStruct()
        checked(library().df_query_fetch(self.address, schema, array))
        return pa.Array._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))
