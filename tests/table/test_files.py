"""A table that has been through a file is encoded as before, or the changed column is named."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_kmargin.preprocessing import TableEncoder

N = 40
LABELS = ["01067", "1067", "7", "0.10", "1e3", "true", "False", "NA", "None", "a", "A", " a", "b,c"]
LABELS += ["é", "", "2020-01-01", "9007199254740993", "-0", "inf"]
START = pd.Timestamp("2021-03-20")
PLAIN = {
    "float": lambda codes: codes / 7,
    "float32": lambda codes: np.float32(codes / 7),
    "integer": lambda codes: pd.array(codes, "Int64"),
    "boolean": lambda codes: pd.array(codes % 2 == 0, "boolean"),
    "coded": lambda codes: pd.Categorical(codes % 4),
    "level": lambda codes: pd.Categorical(codes % 4 / 10),
    "day": lambda codes: (START + pd.to_timedelta(codes, "D")).date,
    "moment": lambda codes: START + pd.to_timedelta(codes * 12_345.5, "s"),
    "zoned": lambda codes: (
        START.tz_localize("Europe/Berlin") + pd.to_timedelta(codes * 12_345, "s")
    ),
    "duration": lambda codes: pd.to_timedelta(codes, "h"),
    "text": lambda codes: [f'Note {code % 5}, "on" {code % 7} {code}' for code in codes],
    "empty": lambda codes: np.full(len(codes), np.nan),
}
READERS = {
    "pandas_csv": pd.read_csv,
    "polars_csv": pl.read_csv,
    "polars_csv_dates": lambda file: pl.read_csv(file, try_parse_dates=True),
    "arrow_csv": pyarrow.csv.read_csv,
    "pandas_parquet": pd.read_parquet,
    "polars_parquet": pl.read_parquet,
    "arrow_parquet": pyarrow.parquet.read_table,
}
COLUMNS = st.sampled_from(list(PLAIN)) | st.lists(st.sampled_from(LABELS), min_size=2, max_size=4)


@settings(max_examples=max(20, settings().max_examples // 6))
@given(
    st.lists(st.tuples(COLUMNS, st.booleans()), min_size=1, max_size=3),
    st.sampled_from(list(READERS)),
    st.integers(0, 9),
)
def test_a_round_trip_through_a_file(columns, reader, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=N)})
    for index, (kind, has_gaps) in enumerate(columns):
        codes = rng.integers(500, size=N)
        values = pd.Series(PLAIN[kind](codes) if isinstance(kind, str) else rng.choice(kind, N))
        frame[f"c{index}"] = values.mask(rng.random(N) < 0.2) if has_gaps else values
    encoder = TableEncoder().fit(frame, frame["x"])
    file = io.BytesIO()
    (frame.to_csv if "csv" in reader else frame.to_parquet)(file, index=False)
    table = READERS[reader](io.BytesIO(file.getvalue()))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows, said = encoder.transform(table), " ".join(str(each.message) for each in caught)
        except ValueError as error:
            rows, said = None, str(error)
    assert "csv" in reader or not said
    if rows is None:
        assert "Column 'c" in said
        return
    is_unnamed = np.array([f"'{name}'" not in said for name in frame])[encoder.sources_]
    assert_allclose(rows[:, is_unnamed], encoder.transform(frame)[:, is_unnamed], atol=1e-4)
