"""Build XML and HTML as trees, so that no text can turn into markup."""

import re
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from lockmatrix.reports.markup import COMMAND_AT_START, COMMAND_IN_LINE, Serialised, printable

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def element(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    """Build an element from children and text, redacting all text. Write `class_` for `class`."""
    node = Element(tag, {key.rstrip("_"): _clean(str(value)) for key, value in attributes.items()})
    for item in content:
        if isinstance(item, Element):
            node.append(item)
        elif len(node):
            node[-1].tail = (node[-1].tail or "") + _clean(item)
        else:
            node.text = (node.text or "") + _clean(item)
    return node


def serialize(node: Element, method: Literal["xml", "html"], preamble: str) -> Serialised:
    """The tree as markup in ASCII, which survives whatever encoding stdout has."""
    data: bytes = ElementTree.tostring(node, encoding="us-ascii", method=method)
    text = COMMAND_AT_START.sub(r"\1&#58;:", COMMAND_IN_LINE.sub("#&#35;", data.decode()))
    return Serialised(f"{preamble}\n{text}")


def _clean(text: str) -> str:
    """The text without secrets, control characters or anything that XML forbids."""
    return _NOT_IN_XML.sub("\ufffd", printable(text))
