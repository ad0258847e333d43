"""Suite results as JUnit XML, which CI servers display."""

from collections.abc import Iterable
from xml.etree import ElementTree

from ecluse.policy.harness.runner import SuiteReport
from ecluse.policy.loading.documents import DocumentProblem
from ecluse.text.terminal import one_line


def junit_xml(reports: Iterable[SuiteReport], problems: Iterable[DocumentProblem]) -> bytes:
    root = ElementTree.Element("testsuites")
    for report in reports:
        name = one_line(report.path)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for result in report.results:
            attributes = {"classname": name, "file": name, "line": str(result.line)}
            case = ElementTree.SubElement(suite, "testcase", attributes, name=result.title)
            if result.failures:
                failure = ElementTree.SubElement(case, "failure", message=result.failures[0])
                failure.text = "\n".join(result.failures)
    for problem in problems:
        name = one_line(problem.file)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        case = ElementTree.SubElement(suite, "testcase", classname=name, name="loads")
        ElementTree.SubElement(case, "error", message=one_line(str(problem)))
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
