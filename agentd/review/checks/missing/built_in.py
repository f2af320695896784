"""Names that a language offers by itself. A project defines one until its runtime has it, and may then drop it."""

import builtins
import re

_NAMES = {
    "python": "|".join(
        [*dir(builtins), "_", r"__(?!version)\w+__", "WindowsError", "PythonFinalizationError", "frozendict"]
    ),
    "javascript": r"""
        (Aggregate|Range|Type|Syntax)Error | (Custom|Message|Keyboard|Mouse|Pointer)Event | Abort(Controller|Signal)
        | (Mutation|Resize|Intersection|Performance)Observer | (Readable|Writable|Transform)Stream | Text(En|De)coder
        | (Broadcast|Message)Channel | Weak(Map|Set|Ref) | (Big)?(Int|Uint|Float)\d+\w*Array | (HTML|SVG|DOM|XML)\w+
        | Array(Buffer)? | BigInt | Blob | Boolean | Buffer | Date | Error | Event(Source|Target)? | File(Reader)?
        | FormData | Function | Headers | Image | Map | Number | Object | Promise | Proxy | RegExp | Request
        | Response | Set | String | Symbol | URL(Pattern|SearchParams)? | WebSocket | Worker
        | (set|clear)(Timeout|Interval|Immediate) | (request|cancel)(AnimationFrame|IdleCallback) | (en|de)codeURI\w*
        | parse(Int|Float) | is(NaN|Finite) | (add|remove)EventListener | dispatchEvent | scroll(To|By)? | (un)?escape
        | alert | atob | btoa | close | confirm | fetch | focus | getComputedStyle | getSelection | matchMedia | open
        | postMessage | print | prompt | queueMicrotask | reportError | require | structuredClone | \$ | _
        | (before|after)(All|Each)? | assert | context | describe | expect | fail | it | suite | test
        | define(Props|Emits|Expose|Model|Options|Slots|Component|Store|EventHandler|Nuxt\w+)?
    """,
    "go": """any | append | cap | clear | close | comparable | complex | copy | delete | error | imag | init | len
        | make | max | min | new | panic | print | println | real | recover | _""",
    "rust": r"drop | (size|align)_of\w* | Some | Ok | Err",
    "java": "clone | equals | finalize | getClass | hashCode | notify | notifyAll | toString | wait",
    "csharp": "Equals | GetHashCode | GetType | MemberwiseClone | ReferenceEquals | ToString",
    "php": r"(array|str|is|mb|json)_\w+",
    "ruby": r"[a-z]+[?!]? | (to|instance|singleton|public|respond|kind|object|require|enum)_.* | is_a\?",
    "c": r"_.*",
}


def is_built_in(family: str, name: str) -> bool:
    return bool(re.fullmatch(_NAMES[family], name, re.VERBOSE))
