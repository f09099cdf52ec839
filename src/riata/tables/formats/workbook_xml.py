"""What the workbook library passes over: how far a sheet reaches, and how its cells are shown."""

import io
import re
import zipfile
from decimal import Decimal
from xml.etree import ElementTree

from riata.support.errors import InputError
from riata.tables.formats.files import File
from riata.tables.limits import MAX_IMPLIED_CELLS, check_expansion

_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*)?>")
_ODS_REPEATS = re.compile(rb"""number-(?:rows|columns)-repeated\s*=\s*["'](\d{1,18})""")
_ODS_PERCENT = re.compile(rb'<table:table-cell\s[^>]*office:value-type="percentage"[^>]*>')
# Errors that are newer than the library, which gives up on a sheet that holds one.
_NEW_ERROR = re.compile(rb' t="e"(?=[^>]*>(?:<f[^<]*(?:</f>)?)?<v>#(?:SP|CA|FI|BL|CO|BU|UN|PY))')


def prepared(file: File, percent_mark: str | None) -> bytes:
    """A workbook's bytes, if it is within the limits.

    A cell shown as 12% holds 0.12. Given a decimal mark, such cells are rewritten as the text
    that a CSV file would have.
    """
    if not zipfile.is_zipfile(file.path):
        return file.path.read_bytes()
    with zipfile.ZipFile(file.path) as archive:
        check_expansion(file.size, sum(part.file_size for part in archive.infolist()), file.name)
        parts, changed = archive.namelist(), dict[str, bytes]()
        styles = _percent_styles(archive.read("xl/styles.xml")) if "xl/styles.xml" in parts else []
        for part in parts:
            if part == "content.xml":
                _check_ods(xml := archive.read(part), file)
                new = _ods_percents(xml, percent_mark) if percent_mark else xml
                # As text, the library gives a time as a gap.
                new = new.replace(b" office:time-value=", b" office:string-value=")
            elif "worksheets/" in part and part.endswith(".xml"):
                _check_xlsx(xml := archive.read(part), file)
                new = _xlsx_percents(xml, styles, percent_mark) if styles and percent_mark else xml
                new = _NEW_ERROR.sub(b' t="str"', new)
            else:
                continue
            changed |= {part: new} if new != xml else {}
        if not changed:
            return file.path.read_bytes()
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
            for part in dict.fromkeys(parts):
                rewritten.writestr(part, changed.get(part) or archive.read(part))
    return copy.getvalue()


def _too_far(file: File, place: str) -> InputError:
    return InputError(
        f"A sheet of {file.name} reaches to {place}; the limit is {MAX_IMPLIED_CELLS:,} cells. "
        "Clear stray cells, or save it as CSV."
    )


def _check_xlsx(xml: bytes, file: File) -> None:
    """A sheet is held as a full rectangle, so one far-off cell can exhaust memory."""
    letters = set(re.findall(rb' r="([A-Z]{1,3})\d+"[^<>/]*>', xml))
    end = xml.rfind(b"</c>")
    last = re.match(rb' r="[A-Z]*(\d{1,9})', xml[max(xml.rfind(b' r="', 0, end), 0) :])
    widest = max(letters, key=lambda name: (len(name), name), default=b"")
    width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(widest)))
    if last and width * int(last[1]) > MAX_IMPLIED_CELLS:
        raise _too_far(file, f"cell {widest.decode()}{int(last[1])}")


def _check_ods(xml: bytes, file: File) -> None:
    """A row or cell may say that it repeats, and all sheets are loaded at once."""
    earlier = rows = width = height = column = 0
    row_repeats, copies, start, expanded = 1, 0, 0, 0
    for tag in _ODS_TAG.finditer(xml):
        expanded += copies * (tag.start() - start)
        attributes, start, copies = tag[2] or b"", tag.start(), 0
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if tag[1] == b"table":
            earlier, rows, width, height = earlier + width * height, 0, 0, 0
        elif tag[1] == b"table-row":
            rows, row_repeats, column = rows + repeats, repeats, 0
        else:
            column += repeats
            if b"value" in attributes or b"formula" in attributes:
                width, height, copies = max(width, column), rows, repeats * row_repeats
                if earlier + width * height > MAX_IMPLIED_CELLS:
                    raise _too_far(file, f"row {height:,} and column {width:,}")
    expanded += copies * max(xml.find(b"</table:table-row", start) - start, 0)
    check_expansion(file.size, expanded, file.name)


def _percent_styles(xml: bytes) -> list[bytes]:
    """The numbers of the cell styles whose format has a % that is not literal text."""
    root, formats = ElementTree.fromstring(xml), {"9", "10"}
    for each in root.iterfind("{*}numFmts/{*}numFmt"):
        if "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", each.get("formatCode", "")):
            formats.add(each.get("numFmtId", ""))
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return [b"%d" % number for number, style in styles if style.get("numFmtId") in formats]


def _xlsx_percents(xml: bytes, styles: list[bytes], mark: str) -> bytes:
    cell = rb'<c((?=[^>]* s="(?:%b)")(?![^>]* t="[^n])[^>/]*)>' % b"|".join(styles)
    pattern = cell + rb"(?:<f[^<]*(?:</f>)?)?<v>([-+.0-9eE]+)</v>"

    def as_text(found: re.Match[bytes]) -> bytes:
        attributes = found[1].replace(b' t="n"', b"")
        return b'<c%b t="str"><v>%b</v>' % (attributes, _percent(found[2], mark))

    return re.sub(pattern, as_text, xml)


def _ods_percents(xml: bytes, mark: str) -> bytes:
    def as_text(found: re.Match[bytes]) -> bytes:
        return b'office:string-value="%b"' % _percent(found[1], mark)

    value = re.compile(rb'office:value="([-+.0-9eE]+)"')
    return _ODS_PERCENT.sub(lambda tag: value.sub(as_text, tag[0]), xml)


def _percent(number: bytes, mark: str) -> bytes:
    """In decimal arithmetic, so that 0.07 is 7% and not 7.000000000000001%."""
    return f"{Decimal(repr(float(number))).scaleb(2):f}%".replace(".", mark).encode()
