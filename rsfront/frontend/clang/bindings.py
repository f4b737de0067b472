"""ctypes bindings for the subset of libclang's C API that rsfront uses, named without the `clang_` prefix.

`clang.cindex` is slow to import, doubles the cost of each call and lacks several of these.
"""

import ctypes
import importlib.util
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_longlong, c_size_t, c_uint, c_ulonglong, c_void_p
from pathlib import Path
from typing import Any

from rsfront.support.fork_safety import interpreter_settings_lock

VERSION = "18.1.1"


class CXString(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class Cursor(ctypes.Structure):
    """For a declaration, `decl` is clang's node. For a statement or expression, `node` is."""

    _fields_ = (("kind", c_int), ("extra", c_int), ("decl", c_size_t), ("node", c_size_t), ("unit", c_size_t))
    kind: int
    decl: int
    node: int
    children: list["Cursor"]  # set by `cursors.load_subtree`


class CXType(ctypes.Structure):
    _fields_ = (("kind", c_int), ("node", c_size_t), ("unit", c_size_t))
    kind: int
    node: int


class Location(ctypes.Structure):
    """`raw` is a byte offset into the concatenated files and macro expansions of a translation unit."""

    _fields_ = (("sources", c_size_t), ("language", c_size_t), ("raw", c_uint))
    raw: int


class Range(ctypes.Structure):
    _fields_ = (("sources", c_size_t), ("language", c_size_t), ("start", c_uint), ("end", c_uint))
    start: int
    end: int


class RangeList(ctypes.Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(Range)))


class CXToken(ctypes.Structure):
    _fields_ = (("kind", c_uint), ("raw", c_uint), ("length", c_uint), ("spare", c_uint), ("data", c_void_p))


class UnsavedFile(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("contents", c_char_p), ("length", ctypes.c_ulong))


CursorVisitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
FieldVisitor = ctypes.CFUNCTYPE(c_int, Cursor, c_void_p)
InclusionVisitor = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Location), c_uint, c_void_p)
CONTINUE, RECURSE = 1, 2  # CXChildVisitResult


class IndexedDeclaration(ctypes.Structure):
    _fields_ = (("entity", c_void_p), ("cursor", Cursor))  # a prefix of CXIdxDeclInfo


class IndexedInclude(ctypes.Structure):
    _fields_ = (("hash_sign", Location), ("spelling", c_char_p), ("file", c_void_p))


IncludeCallback = ctypes.CFUNCTYPE(c_void_p, c_void_p, POINTER(IndexedInclude))
DeclarationCallback = ctypes.CFUNCTYPE(None, c_void_p, POINTER(IndexedDeclaration))


class IndexerCallbacks(ctypes.Structure):
    _fields_ = (
        ("unused_before", c_void_p * 3),
        ("included", IncludeCallback),
        ("unused_between", c_void_p * 2),
        ("declared", DeclarationCallback),
        ("unused_after", c_void_p),
    )


def _find_library() -> str:
    package = importlib.util.find_spec("clang")
    name = {"win32": "libclang.dll", "darwin": "libclang.dylib"}.get(sys.platform, "libclang.so")
    for directory in (package and package.submodule_search_locations) or ():
        if (path := Path(directory, "native", name)).is_file():
            return str(path)
    raise ImportError(f"rsfront needs libclang: pip install libclang=={VERSION}")


# Short calls hold the GIL, which is faster. Parsing and saving release it.
_gil_holding_library = ctypes.PyDLL(_find_library())
_gil_releasing_library = ctypes.CDLL(_gil_holding_library._name)


def _bind_function(
    name: str, result: Any, *parameters: Any, library: ctypes.CDLL = _gil_holding_library
) -> Any:
    function = library[f"clang_{name}"]
    function.restype, function.argtypes = result, parameters
    return function


_handle = c_void_p
_out = c_void_p

getCString = _bind_function("getCString", c_char_p, CXString)
disposeString = _bind_function("disposeString", None, CXString)
getClangVersion = _bind_function("getClangVersion", CXString)

createIndex = _bind_function("createIndex", _handle, c_int, c_int)
disposeIndex = _bind_function("disposeIndex", None, _handle)
_INPUTS = c_char_p, c_void_p, c_int, c_void_p, c_uint  # the file name, arguments and unsaved files
parseTranslationUnit = _bind_function(
    "parseTranslationUnit", _handle, _handle, *_INPUTS, c_uint, library=_gil_releasing_library
)
saveTranslationUnit = _bind_function(
    "saveTranslationUnit", c_int, _handle, c_char_p, c_uint, library=_gil_releasing_library
)
disposeTranslationUnit = _bind_function("disposeTranslationUnit", None, _handle)
getTranslationUnitCursor = _bind_function("getTranslationUnitCursor", Cursor, _handle)

createIndexAction = _bind_function("IndexAction_create", _handle, _handle)
_INDEXER = _handle, c_void_p, c_void_p, c_uint, c_uint  # the action, client data, callbacks and options
indexSourceFile = _bind_function(
    "indexSourceFile", c_int, *_INDEXER, *_INPUTS, _out, c_uint, library=_gil_releasing_library
)
getIndexedLocation = _bind_function("indexLoc_getCXSourceLocation", Location, Location)

getInclusions = _bind_function("getInclusions", None, _handle, InclusionVisitor, c_void_p)
getIncludedFile = _bind_function("getIncludedFile", _handle, Cursor)
getSkippedRanges = _bind_function("getSkippedRanges", POINTER(RangeList), _handle, _handle)
disposeRanges = _bind_function("disposeSourceRangeList", None, POINTER(RangeList))
getFileName = _bind_function("getFileName", CXString, _handle)
getFileContents = _bind_function("getFileContents", c_void_p, _handle, _handle, _out)
getFileLocation = _bind_function("getFileLocation", None, Location, _out, _out, _out, _out)
tokenize = _bind_function("tokenize", None, _handle, Range, _out, _out)
disposeTokens = _bind_function("disposeTokens", None, _handle, c_void_p, c_uint)
getTokenSpelling = _bind_function("getTokenSpelling", CXString, _handle, CXToken)

getDiagnosticSetFromTU = _bind_function("getDiagnosticSetFromTU", _handle, _handle)
getChildDiagnostics = _bind_function("getChildDiagnostics", _handle, _handle)
getNumDiagnosticsInSet = _bind_function("getNumDiagnosticsInSet", c_uint, _handle)
getDiagnosticInSet = _bind_function("getDiagnosticInSet", _handle, _handle, c_uint)
getDiagnosticSeverity = _bind_function("getDiagnosticSeverity", c_int, _handle)
getDiagnosticSpelling = _bind_function("getDiagnosticSpelling", CXString, _handle)
getDiagnosticOption = _bind_function("getDiagnosticOption", CXString, _handle, _out)
getDiagnosticCategoryText = _bind_function("getDiagnosticCategoryText", CXString, _handle)
getDiagnosticLocation = _bind_function("getDiagnosticLocation", Location, _handle)
getDiagnosticNumRanges = _bind_function("getDiagnosticNumRanges", c_uint, _handle)
getDiagnosticRange = _bind_function("getDiagnosticRange", Range, _handle, c_uint)
getDiagnosticNumFixIts = _bind_function("getDiagnosticNumFixIts", c_uint, _handle)
getDiagnosticFixIt = _bind_function("getDiagnosticFixIt", CXString, _handle, c_uint, _out)

visitChildren = _bind_function("visitChildren", c_uint, Cursor, CursorVisitor, c_void_p)
getCursorSpelling = _bind_function("getCursorSpelling", CXString, Cursor)
getCursorLocation = _bind_function("getCursorLocation", Location, Cursor)
getCursorExtent = _bind_function("getCursorExtent", Range, Cursor)
getCursorType = _bind_function("getCursorType", CXType, Cursor)
getCursorReferenced = _bind_function("getCursorReferenced", Cursor, Cursor)
getCursorDefinition = _bind_function("getCursorDefinition", Cursor, Cursor)
getCanonicalCursor = _bind_function("getCanonicalCursor", Cursor, Cursor)
getCursorSemanticParent = _bind_function("getCursorSemanticParent", Cursor, Cursor)
getCursorPrettyPrinted = _bind_function("getCursorPrettyPrinted", CXString, Cursor, c_void_p)
getSpecializedTemplate = _bind_function("getSpecializedCursorTemplate", Cursor, Cursor)
getMangling = _bind_function("Cursor_getMangling", CXString, Cursor)
getNumTemplateArguments = _bind_function("Cursor_getNumTemplateArguments", c_int, Cursor)
isVirtualBase = _bind_function("isVirtualBase", c_uint, Cursor)
isVirtualMethod = _bind_function("CXXMethod_isVirtual", c_uint, Cursor)
getCursorLinkage = _bind_function("getCursorLinkage", c_int, Cursor)
isCursorDefinition = _bind_function("isCursorDefinition", c_uint, Cursor)
isInvalidDeclaration = _bind_function("isInvalidDeclaration", c_uint, Cursor)
getCursorBinaryOperatorKind = _bind_function("getCursorBinaryOperatorKind", c_int, Cursor)
getCursorUnaryOperatorKind = _bind_function("getCursorUnaryOperatorKind", c_int, Cursor)
getNumArguments = _bind_function("Cursor_getNumArguments", c_int, Cursor)
getArgument = _bind_function("Cursor_getArgument", Cursor, Cursor, c_uint)
getCommentRange = _bind_function("Cursor_getCommentRange", Range, Cursor)
hasAttrs = _bind_function("Cursor_hasAttrs", c_uint, Cursor)
getVarDeclInitializer = _bind_function("Cursor_getVarDeclInitializer", Cursor, Cursor)
hasVarDeclGlobalStorage = _bind_function("Cursor_hasVarDeclGlobalStorage", c_int, Cursor)
hasVarDeclExternalStorage = _bind_function("Cursor_hasVarDeclExternalStorage", c_int, Cursor)
getOffsetOfField = _bind_function("Cursor_getOffsetOfField", c_longlong, Cursor)
getFieldDeclBitWidth = _bind_function("getFieldDeclBitWidth", c_int, Cursor)
getEnumDeclIntegerType = _bind_function("getEnumDeclIntegerType", CXType, Cursor)
getEnumConstantDeclValue = _bind_function("getEnumConstantDeclValue", c_longlong, Cursor)
getEnumConstantDeclUnsignedValue = _bind_function("getEnumConstantDeclUnsignedValue", c_ulonglong, Cursor)

evaluateCursor = _bind_function("Cursor_Evaluate", _handle, Cursor)
getEvalResultKind = _bind_function("EvalResult_getKind", c_int, _handle)
getEvalResultAsLongLong = _bind_function("EvalResult_getAsLongLong", c_longlong, _handle)
getEvalResultAsDouble = _bind_function("EvalResult_getAsDouble", c_double, _handle)
disposeEvalResult = _bind_function("EvalResult_dispose", None, _handle)

getCanonicalType = _bind_function("getCanonicalType", CXType, CXType)
getTypeSpelling = _bind_function("getTypeSpelling", CXString, CXType)
getTypeDeclaration = _bind_function("getTypeDeclaration", Cursor, CXType)
getTypedefDeclUnderlyingType = _bind_function("getTypedefDeclUnderlyingType", CXType, Cursor)
isConstQualifiedType = _bind_function("isConstQualifiedType", c_uint, CXType)
getPointeeType = _bind_function("getPointeeType", CXType, CXType)
getElementType = _bind_function("getElementType", CXType, CXType)
getArrayElementType = _bind_function("getArrayElementType", CXType, CXType)
getNumElements = _bind_function("getNumElements", c_longlong, CXType)
getResultType = _bind_function("getResultType", CXType, CXType)
getNumArgTypes = _bind_function("getNumArgTypes", c_int, CXType)
getArgType = _bind_function("getArgType", CXType, CXType, c_uint)
isFunctionTypeVariadic = _bind_function("isFunctionTypeVariadic", c_uint, CXType)
getSizeOf = _bind_function("Type_getSizeOf", c_longlong, CXType)
getAlignOf = _bind_function("Type_getAlignOf", c_longlong, CXType)
visitFields = _bind_function("Type_visitFields", c_uint, CXType, FieldVisitor, c_void_p)


def run_visitor(function: Any, root: object, visitor: Callable[..., object]) -> None:
    """Call `visitChildren`, `visitFields` or `getInclusions`, and re-raise any exception from `visitor`.

    ctypes only logs a callback's exception, and KeyboardInterrupt can arrive outside any `try` block in it.
    An incomplete tree would then be compiled.
    """
    unraisables: list[sys.UnraisableHookArgs] = []
    with interpreter_settings_lock:
        previous_hook = sys.unraisablehook
        try:
            sys.unraisablehook = unraisables.append
            function(root, function.argtypes[1](visitor), None)
        finally:
            sys.unraisablehook = previous_hook
    for unraisable in unraisables:
        # Python 3.13 moved the callback into the message.
        if unraisable.exc_value and (
            unraisable.object is visitor or repr(visitor) in (unraisable.err_msg or "")
        ):
            raise unraisable.exc_value
        previous_hook(unraisable)


def take_bytes(string: CXString) -> bytes:
    """Copy and free a string that libclang returned."""
    data: bytes | None = getCString(string)
    disposeString(string)
    return data or b""


def take_text(string: CXString) -> str:
    return take_bytes(string).decode("utf-8", "replace")


if not take_text(getClangVersion()).startswith(f"clang version {VERSION}"):
    raise ImportError(f"rsfront needs exactly libclang {VERSION}: pip install libclang=={VERSION}")
