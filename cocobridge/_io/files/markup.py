"""Load XML and YAML without running, fetching or endlessly expanding anything that they hold."""

from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from cocobridge._core import limits
from cocobridge._core.errors import InputError, excerpt
from cocobridge._io.files.source import Source


class Node(Element):
    """An XML element, with its tag in lower case and without a namespace, that knows where it stands."""

    file = ""
    line = 0

    @property
    def where(self) -> str:
        return f"{self.file} line {self.line}"

    def nodes(self, path: str) -> list["Node"]:
        return [node for node in self.iterfind(path) if isinstance(node, Node)]

    def value(self, name: str) -> str:
        """Return the attribute, or else the text of the child, that is so called; "" if there is neither."""
        return (self.get(name) or self.findtext(name) or "").strip()

    def required(self, name: str) -> str:
        if not (text := self.value(name)):
            raise InputError(f"{self.where}: <{self.tag}> has no {name}. Add it, or export again.")
        return text

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and not self.value(name):
            return default
        text = self.required(name)
        try:
            return float(text)
        except ValueError:
            where = (self.nodes(name) or [self])[0].where
            raise InputError(f"{where}: {name} is {excerpt(text)}. Give a number, such as 12.5.") from None

    def is_true(self, text: str, name: str) -> bool:
        if text.lower() not in ("1", "true", "yes", "0", "false", "no", "unspecified", ""):
            raise InputError(f"{self.where}: {name} is {excerpt(text)}. Give 0 or 1.")
        return text.lower() in ("1", "true", "yes")


class _Builder(TreeBuilder):
    def __init__(self, file: str, lines_skipped: int) -> None:
        super().__init__(element_factory=Node)
        self.file, self.lines_skipped, self.depth = file, lines_skipped, 0
        self.expat: Any = None

    def start(self, tag: Any, attributes: Any, /) -> Any:
        node: Any = super().start(_local_name(tag), attributes)
        node.file, node.line = self.file, self.expat.CurrentLineNumber + self.lines_skipped
        self.depth += 1
        if self.depth > limits.MARKUP_DEPTH:
            raise InputError(
                f"{node.where}: the XML is nested past the limit of {limits.MARKUP_DEPTH} levels. Export it again."
            )
        return node

    def end(self, tag: str, /) -> Any:
        self.depth -= 1
        return super().end(_local_name(tag))


def _local_name(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def load_xml(source: Source) -> Node:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import DefusedXMLParser

    data = source.data.lstrip()
    builder = _Builder(source.name, source.data.count(b"\n", 0, len(source.data) - len(data)))
    parser = DefusedXMLParser(target=builder)
    builder.expat = parser.parser
    try:
        parser.feed(data)
        root = parser.close()
    except DefusedXmlException as error:
        raise InputError(
            f"{source.name} line {builder.expat.CurrentLineNumber + builder.lines_skipped} declares an XML entity, "
            "which is not allowed because it could expand endlessly or read other files. Remove the DOCTYPE."
        ) from error
    except ParseError as error:
        raise InputError(
            f"{source.name} line {error.position[0] + builder.lines_skipped}: not valid XML "
            f"({str(error).partition(':')[0]}). Check that the file is complete and saved as UTF-8."
        ) from error
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(f"{source.name} line 1 names an encoding that cannot be read. Save it as UTF-8.") from error
    assert isinstance(root, Node)
    return root


def load_yaml(source: Source) -> Any:
    """Return lists, dicts and text. Every scalar stays text, so that classes may be called `no` or `007`."""
    import yaml

    if len(source.data) > limits.YAML_BYTES:
        raise InputError(
            f"{source.name} is past the limit of {limits.YAML_BYTES:,} bytes of YAML. Keep only paths and names."
        )
    text = source.text
    try:
        _check_expansion(text, source.name)
        return _merged(yaml.load(text, yaml.BaseLoader))
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(
            f"{source.name}{f' line {mark.line + 1}' if mark else ''}: not valid YAML ({problem}). Correct it."
        ) from error


def _merged(value: Any) -> Any:
    """Apply YAML's merge key `<<`, which `BaseLoader` ignores. A mapping's own keys win, and then earlier sources."""
    if isinstance(value, list):
        return list(map(_merged, value))
    if not isinstance(value, dict):
        return value
    own = {key: _merged(item) for key, item in value.items()}
    sources = own["<<"] if isinstance(own.get("<<"), list) else [own.get("<<")]
    if not all(isinstance(source, dict) for source in sources):
        return own
    del own["<<"]
    return {key: item for source in (*reversed(sources), own) for key, item in source.items()}


def _check_expansion(text: str, name: str) -> None:
    """Count values and levels as they would be with every alias written out, without building any."""
    import yaml

    total, anchors = 0, dict[str | None, tuple[int, int]]()
    opened: list[list[Any]] = [[None, 0, 0]]  # Anchor, the total at its start, and the levels below it.
    for event in yaml.parse(text, yaml.BaseLoader):
        size, levels = anchors.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, total, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, below = opened.pop()
            size, levels = 0, below + 1
            anchors[anchor] = (total - start, levels)
        total += size
        opened[-1][2] = max(opened[-1][2], levels)
        if total > limits.YAML_VALUES or len(opened) + levels > limits.MARKUP_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{name} line {line}: with its aliases expanded, the YAML is past the limit of {limits.YAML_VALUES:,} "
                f"values or {limits.MARKUP_DEPTH} levels of nesting. Keep only paths and names."
            )
