"""Loading cases and outputs in process, from content given in the test."""

import io
import json

import pytest

from floorline.errors import DataError
from floorline.model.suites import Fields
from floorline.project.columns import Layout
from floorline.project.gold import load_cases
from floorline.project.outputs import load_outputs


def layout_of(box, **options):
    fields = {name: options.pop(name) for name in Fields.__struct_fields__ if name in options}
    return Layout(box.root, Fields(**fields), **options)


def cases_in(box, name, content, **options):
    """Text is written as it is; `options` are those of Fields and of Layout."""
    path = box.write(name, content.encode() if isinstance(content, str) else content)
    return load_cases(path, layout_of(box, **options))


def run_in(box, gold, name, content, **options):
    path = box.write(name, content.encode() if isinstance(content, str) else content)
    return load_outputs(path, gold, layout_of(box, **options))


def golds(gold):
    return {case.id: case.expected for case in gold.cases}


def outputs(run):
    return {key: trials[0].output for key, trials in run.records.items()}


def codes(loaded):
    return [finding.code for finding in loaded.findings]


def refusal(load, *args, **options):
    with pytest.raises(DataError) as caught:
        load(*args, **options)
    assert caught.value.remedy
    return caught.value


def as_json(value):
    return json.dumps(value, indent=1, ensure_ascii=False)


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(rows, **options):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), saved := io.BytesIO(), **options)
    return saved.getvalue()
