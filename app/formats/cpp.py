"""A C++ header with one function per layer that fills CANN's tiling struct."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilesat.formats.cpp_structs import Filling
from tilesat.models.problem import Problem

_HEADER = """\
// Written by tilesat. Each tiling keeps tilesat's rules for its kernel; none has run on a chip.
// fill() sets the members that the tiling decides, so give it value-initialised structs.
#ifndef {guard}
#define {guard}

// Define this as __aicore__ to call fill() from device code.
#ifndef TILESAT_QUALIFIERS
#define TILESAT_QUALIFIERS
#endif

namespace tilesat {{

{layers}

}}  // namespace tilesat

#endif  // {guard}
"""
_LONGEST_NAME = 60
# They would end a literal or a comment, or start an escape or a trigraph.
_SPECIAL = '"\\?*'
_ENUM_MEMBERS = ("tiling.loopMode",)


class Layer(NamedTuple):
    identifier: str
    problem: Problem
    filling: Filling


def identifiers(labels: Iterable[str]) -> Iterator[str]:
    """A distinct C++ name for each label. The prefix keeps clear of keywords and macros."""
    taken: set[str] = set()
    uses: Counter[str] = Counter()
    for label in labels:
        name = stem = "_".join(["layer", *re.findall("[A-Za-z0-9]+", label[-_LONGEST_NAME:])])
        while name in taken:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] + 1}"
        taken.add(name)
        yield name


def header_text(layers: Sequence[Layer]) -> str:
    code = "\n\n".join("\n".join(_layer_lines(layer)) for layer in layers)
    return _HEADER.format(guard=f"TILESAT_TILINGS_{zlib.crc32(code.encode()):08X}_H", layers=code)


def _literal(text: str) -> str:
    def spelled(character: str) -> str:
        if character.isprintable() and character not in _SPECIAL:
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode())

    return '"' + "".join(map(spelled, text)) + '"'


def _layer_lines(layer: Layer) -> Iterator[str]:
    problem, (structs, members, constants) = layer.problem, layer.filling
    types = {parameter: parameter[0].upper() + parameter[1:] for parameter in structs}
    yield f"// {problem.op} {problem.shape}, {problem.dtype}"
    yield f"struct {layer.identifier} {{"
    yield f"    static constexpr const char* name = {_literal(problem.label)};"
    yield f"    static constexpr const char* soc = {_literal(problem.soc)};"
    for name, value in constants.items():
        yield f"    static constexpr unsigned {name} = {value};"
    yield ""
    yield f"    // Takes a {' and a '.join(structs.values())}."
    yield f"    template <{', '.join(f'typename {name}' for name in types.values())}>"
    parameters = ", ".join(f"{name}& {parameter}" for parameter, name in types.items())
    yield f"    static TILESAT_QUALIFIERS void fill({parameters}) {{"
    for path, value in members.items():
        number = str(value).lower()
        cast = f"static_cast<decltype({path})>({number})"
        yield f"        {path} = {cast if path in _ENUM_MEMBERS else number};"
    yield "    }"
    yield "};"
