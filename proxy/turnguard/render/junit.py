"""Writes results as JUnit XML, with a suite for each subject and a test case for each result."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turnguard.base.output import escape_controls
from turnguard.base.words import counted
from turnguard.render.results import Results, Subject

# `escape_controls` escapes every other character that XML cannot hold.
_NON_CHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error"}


def junit(results: Results) -> bytes:
    root = Element("testsuites", name="turnguard")
    root.extend([_suite(subject) for subject in results])
    _count(root, _COUNTED)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _suite(subject: Subject) -> Element:
    file = _text(subject.file) or "<stdin>"
    suite = Element("testsuite", {"name": file} | ({"file": file} if subject.file else {}))

    def case(name: str) -> Element:
        return SubElement(suite, "testcase", classname=file, name=_text(name))

    for located in subject.results:
        result = located.result
        test = case(f"{result.rule} at {result.path} ({located.fingerprint[:8]})")
        if result.fails:
            detail = SubElement(test, "failure", type=result.rule, message=_text(result.message))
        else:
            detail = SubElement(test, "system-out")
        # A test case has no attribute for a line number, so CI tools look for it in the text.
        detail.text = _text(
            f"{file}:{located.line}: {result.severity} {result.rule}\n{result.text}"
        )
    for tag, texts in (("error", subject.errors), ("skipped", subject.gaps)):
        for text in texts:
            SubElement(case(text), tag, message=_text(text))
    if subject.checked and not any(located.result.fails for located in subject.results):
        summary = counted(subject.checked, "checked request")
        SubElement(case("breaks no blocking rule"), "system-out").text = summary
    _count(suite, _COUNTED | {"skipped": "skipped"})
    return suite


def _count(element: Element, tags: dict[str, str]) -> None:
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _text(text: str) -> str:
    return escape_controls(text).translate(_NON_CHARACTERS)
