"""A log in every form that is read, each written by the tool that people write it with."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tdoffline import learn

LOG = pl.DataFrame(
    {
        "state": [0, 0, 1, 1],
        "action": [0, 1, 0, 1],
        "reward": [0.5, -1.25, 2.0, 4.0],
        "next_state": [1, 0, None, None],
        "terminated": [False, False, True, True],
    }
)
# At gamma 0.5: state 1 is worth 4, so state 0 is worth 0.5 + 4 / 2.
Q = {(0, 0): 2.5, (0, 1): 0.0, (1, 0): 2.0, (1, 1): 4.0}


def q_of(data, **options):
    table = learn(data, gamma=0.5, **options).table
    rows = table.select("state", "action", pl.col("q").round(5)).rows()
    return {(tuple(s.values()) if isinstance(s, dict) else s, a): q for s, a, q in rows}


def written(name, write):
    def form(log, folder):
        write(log, folder / name)
        return folder / name

    return form


def packed(name, compress):
    return written(name, lambda log, path: path.write_bytes(compress(log.write_csv().encode())))


def zipped(log, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/log.csv", log.write_csv())
        archive.writestr("__MACOSX/export/._log.csv", "\0")


def json_lines(log, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in log.to_dicts()), "utf-8-sig")


def all_quoted(log, path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([log.columns, *log.rows()])


def european(log, path):
    shouted = log.rename(lambda name: f" {name.upper().replace('_', ' ')}")
    text = shouted.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    path.write_text(f"Export of 3 May;;;;\r\n\r\n{text};;;;\r\n\r\n", "utf-8-sig", newline="")


def workbook(log, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write(0, 0, "Decisions of May")
        sheet = book.add_worksheet("Log")
        sheet.write(1, 1, "A title")
        for number, row in enumerate([log.columns, *log.rows()], 3):
            # Excel has no room for the digits of a large id, so people keep those as text.
            cells = [str(c) if isinstance(c, int) and abs(c) > 1e15 else c for c in row]
            sheet.write_row(number, 1, cells)


def shards(log, path):
    path.mkdir()
    for number, part in enumerate(log.iter_slices(2)):
        part.select(reversed(log.columns) if number % 2 else log.columns).write_parquet(
            path / f"part-{number}.parquet"
        )
    (path / "_SUCCESS").touch()


def exact_pandas(log):
    return log.to_pandas(use_pyarrow_extension_array=True)


def objects(log, folder):
    return pd.DataFrame(log.to_dict(as_series=False), dtype=object)


FILES = {
    "parquet": written("log.parquet", pl.DataFrame.write_parquet),
    "pyarrow": written("log.pq", lambda log, path: pq.write_table(log.to_arrow(), path, 2)),
    "csv": written("log [1].csv", pl.DataFrame.write_csv),
    "tsv": written("log.tsv", lambda log, path: log.write_csv(path, separator="\t")),
    "pandas csv": written("pandas.csv", lambda log, path: exact_pandas(log).to_csv(path)),
    "quoted": written("quoted.csv", all_quoted),
    "european": written("european.csv", european),
    "gz": packed("log.csv.gz", gzip.compress),
    "bz2": packed("log.csv.bz2", bz2.compress),
    "xz": packed("log.csv.xz", lzma.compress),
    "zst": packed("log.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    "zip": written("log.zip", zipped),
    "jsonl": written("log [1].jsonl", pl.DataFrame.write_ndjson),
    "jsonl with a mark": written("log.ndjson", json_lines),
    "ipc": written("log.arrow", pl.DataFrame.write_ipc),
    "ipc stream": written("log.arrows", pl.DataFrame.write_ipc_stream),
    "xlsx": written("log.xlsx", workbook),
}
FORMS = FILES | {
    "folder": written("shards", shards),
    "hive": written("hive", lambda log, path: log.write_parquet(path, partition_by="terminated")),
    "lazy": lambda log, folder: log.lazy(),
    "pandas": lambda log, folder: exact_pandas(log),
    "pandas objects": objects,
    "arrow reader": lambda log, folder: log.to_arrow().to_reader(2),
    "duckdb relation": lambda log, folder: duckdb.connect().from_arrow(log.to_arrow()),
    "duckdb result": lambda log, folder: (
        duckdb.connect().register("t", log.to_arrow()).execute("select * from t")
    ),
}
