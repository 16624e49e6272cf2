"""Writers for every format. Workbooks are written as XML, so that each cell's type is under control."""

import datetime as dt
import zipfile
from xml.sax.saxutils import escape

import pandas as pd
import pyreadstat

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_OPEN = "urn:oasis:names:tc:opendocument:xmlns"


def rows_of(frame):
    return [list(frame.columns), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


def save(frame, path, **options):
    if path.suffix in (".xlsx", ".ods"):
        return save_workbook({"data": rows_of(frame)}, path)
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix in (".csv", ".tsv"):
        frame.to_csv(path, index=False, sep="," if path.suffix == ".csv" else "\t")
    else:
        writer = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix, path.suffix[1:])
        options |= {"compress": True} if path.suffix == ".zsav" else {}
        getattr(pyreadstat, f"write_{writer}")(pd.DataFrame(frame), str(path), **options)
    return path


def save_workbook(sheets, path, merged=()):
    with zipfile.ZipFile(path, "w") as book:
        for name, text in (_ods(sheets) if path.suffix == ".ods" else _xlsx(sheets, merged)).items():
            book.writestr(name, text)
    return path


def _xlsx(sheets, merged):
    def cell(value, place):
        if value is None:
            return ""
        if isinstance(value, dt.date):
            return f'<c r="{place}" t="d"><v>{value.isoformat()}</v></c>'
        if not isinstance(value, str):
            return f'<c r="{place}"><v>{value!r}</v></c>'
        if value.startswith("#"):
            return f'<c r="{place}" t="e"><v>{value}</v></c>'
        return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'

    parts, listed, links = {}, "", ""
    merges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    for number, (name, rows) in enumerate(sheets.items(), 1):
        data = ""
        for line, row in enumerate(rows, 1):
            cells = "".join(cell(value, f"{chr(65 + at)}{line}") for at, value in enumerate(row))
            data += f'<row r="{line}">{cells}</row>'
        parts[f"xl/worksheets/sheet{number}.xml"] = (
            f'<worksheet xmlns="{_MAIN}"><sheetData>{data}</sheetData>'
            f"<mergeCells>{merges}</mergeCells></worksheet>"
        )
        listed += f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>'
        links += f'<Relationship Id="rId{number}" Type="{_OFFICE}/worksheet" Target="worksheets/sheet{number}.xml"/>'
    main = f'<Relationship Id="rId1" Type="{_OFFICE}/officeDocument" Target="xl/workbook.xml"/>'
    return parts | {
        "_rels/.rels": f'<Relationships xmlns="{_PACKAGE}">{main}</Relationships>',
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_OFFICE}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{_PACKAGE}">{links}</Relationships>',
    }


def _ods(sheets):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        if isinstance(value, str):
            text = f"<text:p>{escape(value)}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value!r}"/>'

    tables = ""
    for name, rows in sheets.items():
        lines = "".join(
            f"<table:table-row>{''.join(map(cell, row or [None]))}</table:table-row>" for row in rows
        )
        tables += f'<table:table table:name="{name}">{lines}</table:table>'
    spaces = " ".join(f'xmlns:{name}="{_OPEN}:{name}:1.0"' for name in ("office", "table", "text"))
    return {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": f'<manifest:manifest xmlns:manifest="{_OPEN}:manifest:1.0"/>',
        "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>{tables}"
        "</office:spreadsheet></office:body></office:document-content>",
    }
